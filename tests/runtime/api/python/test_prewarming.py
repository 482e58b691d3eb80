"""Models, histories and checks."""

import json

import numpy as np

import stoker


def test_a_model_is_checked_preloaded_and_then_a_history(fill, tmp_path):
    manifest = fill / "template.json"
    layers = [{"kind": "attention", "with": {"value": "layer.heads"}}]
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"layers": layers}))
    sizes = dict.fromkeys(["hidden_size", "intermediate_size", "vocab_size"], 64)
    config = {"model_type": "llama", "num_attention_heads": 8} | sizes
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = {"model": tmp_path, "tp": 2, "templates": [fill]}

    runtime = stoker.Runtime()
    plan = runtime.derive_plan(model)
    assert (plan["targets"], plan["kernels"][0]["with"]) == (["host"], {"value": 4})
    (missing,) = runtime.prewarm(model, check=True).missing
    assert (missing.values, missing.reason) == ({"value": "4"}, "new")
    assert runtime.preload(model).loaded == 1
    assert runtime.prewarm(plan, check=True).missing == []

    later = stoker.Runtime()
    assert later.preload({"history": True}).cached == 1
    later.seal()
    y = np.zeros(4, np.int32)
    later.template(fill)(y, value=4)
    later.synchronize()
    assert list(y) == [4] * 4
    report = later.prewarm({"history": tmp_path / "store"}, targets=["dav-3510"], check=True)
    assert (report.distinct, len(report.skipped), report.spills) == (0, 1, [])
