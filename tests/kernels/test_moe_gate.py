import numpy as np
import pytest
from support import assert_close, normal, unwritten

import stoker

V3 = {"groups": 8, "top_groups": 4, "scale": 2.5}


def scores_of(logits, scoring):
    x = logits.astype(np.float64)
    if scoring == "softmax":
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)
    return 1 / (1 + np.exp(-x)) if scoring == "sigmoid" else np.sqrt(np.logaddexp(0, x))


def best(values, count):
    return np.argsort(-values, kind="stable")[..., :count]


def expected(logits, bias, top_k, scoring="sigmoid", groups=1, top_groups=1, scale=1, **values):
    scores = scores_of(logits, scoring)
    keys = scores + (0 if bias is None else bias)
    for grouped in keys.reshape(len(keys), groups, keys.shape[1] // groups):
        group_scores = np.sort(grouped)[:, -1 if bias is None else -2 :].sum(-1)
        grouped[best(group_scores, groups)[top_groups:]] = -np.inf
    ids = best(keys, top_k)
    weights = np.take_along_axis(scores, ids, -1)
    if values.get("normalize", scoring != "softmax"):
        weights /= weights.sum(-1, keepdims=True)
    return weights * scale, ids


def route(run, logits, bias, top_k, **values):
    shape = (len(logits), top_k)
    weights, ids = unwritten(shape, "f32"), unwritten(shape, np.int32)
    run("moe_gate", logits, bias, weights, ids, **values)
    return weights, ids


def check(run, logits, bias, top_k, **values):
    weights, ids = route(run, logits, bias, top_k, **values)
    wanted_weights, wanted_ids = expected(logits, bias, top_k, **values)
    np.testing.assert_array_equal(ids, wanted_ids)
    assert_close(weights, wanted_weights)


@pytest.mark.parametrize(
    ("dtype", "experts", "top_k", "biased", "values"),
    [
        ("f32", 256, 8, True, V3),
        ("bf16", 160, 6, False, {"scoring": "softmax", "groups": 8, "top_groups": 3, "scale": 16}),
        ("f16", 5, 5, False, {"scoring": "softmax", "normalize": True}),
        ("f32", 384, 6, True, {"scoring": "sqrtsoftplus"}),
        ("f32", 1023, 32, True, {"groups": 31, "top_groups": 2, "normalize": False}),
    ],
)
def test_tokens_go_to_the_best_experts_of_the_best_groups(
    run, dtype, experts, top_k, biased, values
):
    bias = normal(experts, seed=1) / 4 if biased else None
    for tokens in (55 if experts < 1000 else 8, 1, 0):
        check(run, normal((tokens, experts), dtype, tokens), bias, top_k, **values)


def test_the_first_of_equal_groups_and_experts_wins(run):
    logits = np.random.default_rng(0).choice([0, 1, 2], (12, 256), p=[0.93, 0.05, 0.02])
    logits[0] = 0
    check(run, logits.astype(np.float32), np.zeros(256, np.float32), 8, **V3)


def test_a_negative_bias_never_lets_in_a_group_that_lost(run):
    check(run, normal((4, 256)), normal(256, seed=1) / 4 - 3, 8, **V3)


def test_very_low_logits_keep_their_weights(run):
    bias = np.arange(384, dtype=np.float32)
    check(run, normal((4, 384)) - 20, bias, 6, scoring="sqrtsoftplus")


def test_any_logits_give_distinct_experts_that_exist(run):
    logits = np.full((4, 256), [[np.nan], [np.inf], [-np.inf], [np.nan]], np.float32)
    logits[3, 200:210] = 0
    weights, ids = route(run, logits, np.zeros(256, np.float32), 8, **V3)
    assert ids.tolist() == [list(range(8))] * 3 + [list(range(200, 208))]
    assert weights[1:].tolist() == [[2.5 / 8] * 8, [0] * 8, [2.5 / 8] * 8]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"groups": 7}, "must divide"),
        ({"groups": 2, "top_groups": 3}, "more than groups"),
        ({"groups": 32, "top_groups": 1, "top_k": 9}, "fewer than top_k"),
    ],
)
def test_a_routing_that_cannot_be_is_refused(run, values, message):
    with pytest.raises(stoker.InputError, match=message):
        run.runtime.layout("moe_gate", **values)
