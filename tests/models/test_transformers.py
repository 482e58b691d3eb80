"""prewarm --model against the modules that transformers builds from the same config."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.tools.conftest import stoker  # noqa: F401
from tests.tools.test_models import layers  # noqa: F401

HERE = Path(__file__).parent
FAMILIES = """llama phi3 mistral mixtral llama4_text qwen2 qwen2_moe qwen3 qwen3_vl_text qwen3_moe
qwen3_vl_moe_text qwen3_5_text qwen3_5_moe_text qwen3_next deepseek_v3 deepseek_v32 deepseek_v4
glm_moe_dsa kimi_linear glm4_moe minimax_m2 minimax_m3_vl_text mimo_v2_flash step3p5 gpt_oss
nemotron_h gemma2 gemma3_text gemma4_text""".split()  # noqa: SIM905
GEMMA_EXPERTS = {"num_experts": 16, "top_k_experts": 2, "moe_intermediate_size": 704}
CONFIGS = {name: {"model_type": name} for name in FAMILIES} | {
    "deepseek_v2": {"model_type": "deepseek_v2", "num_experts_per_tok": 6},
    "no low-rank queries": {"model_type": "deepseek_v3", "q_lora_rank": None},
    "some dense blocks": {"model_type": "qwen3_moe", "decoder_sparse_step": 2},
    "latent experts": {"model_type": "nemotron_h", "moe_latent_size": 1024},
    "llama4 with dense blocks": {"model_type": "llama4_text", "interleave_moe_layer_step": 2},
    "indexed blocks": {
        "model_type": "minimax_m3_vl_text",
        "moe_layer_freq": [0, 1] * 30,
        "sparse_attention_config": {"sparse_attention_freq": [0, 1] * 30},
    },
    "gemma4 with experts": {"model_type": "gemma4_text", "enable_moe_block": True}
    | {"attention_k_eq_v": True, "num_global_key_value_heads": 2}
    | GEMMA_EXPERTS,
}


@pytest.fixture(scope="module")
def built():
    """Each model's weights, and its config as transformers saves it."""
    python = HERE.parents[1] / ".deps/torch/bin/python"
    result = subprocess.run(
        [python, "-B", HERE / "list_weights.py"],
        input=json.dumps(CONFIGS),
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(result.stdout)


def is_fused(shape, weights):
    """Whether it stacks up to five of the weights, or is half of a stacked one."""
    n, k = shape
    parts = {each[0] for each in weights if each[1:] == (k,)}
    sums = {0}
    for _ in range(5):
        sums |= {total + part for total in sums for part in parts}
    return n in sums or 2 * n in parts


@pytest.mark.parametrize("name", CONFIGS)
def test_the_products_are_those_of_transformers(layers, built, name):  # noqa: F811
    weights = {tuple(shape) for shape in built[name]["weights"].values()}
    for config in (CONFIGS[name], built[name]["config"]):
        model = layers(config)
        products = model.of("linear", "n k") | model.of("grouped_linear", "groups n k")
        others = model.of("embedding", "vocab hidden")
        others |= {(g * n, k) for g, n, k in model.of("batched_linear", "groups n k")}
        for module, shape in built[name]["weights"].items():
            assert tuple(shape) in products | others, module
        for shape in products - weights:
            assert len(shape) == 2 and is_fused(shape, weights), shape
        assert model.of("norm", "cols") >= set(built[name]["norms"])
