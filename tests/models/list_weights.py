"""Builds each config of the JSON on stdin on the meta device, and prints its weights' shapes."""

import json
import re
import sys

import torch
from transformers import AutoConfig, AutoModel
from transformers.models.step3p7 import Step3p7TextConfig, Step3p7TextModel

# Stoker names these as layers that no kind covers, or they are no product.
UNCOVERED = re.compile(r"conv1d|hc_|_hc\.|position_bias|_bias$|tid2eid|A_log")


def build(fields):
    fields = dict(fields)
    model_type = fields.pop("model_type")
    with torch.device("meta"):
        if model_type == "step3p5":  # AutoConfig knows only the multimodal model.
            return Step3p7TextModel(Step3p7TextConfig(**fields))
        return AutoModel.from_config(AutoConfig.for_model(model_type, **fields))


def describe(model):
    weights = {}
    for name, weight in model.named_parameters():
        if weight.dim() < 2 or UNCOVERED.search(name):
            continue
        owner = model.get_submodule(name.rpartition(".")[0])
        is_transposed = type(owner).__name__ in ("GptOssExperts", "Llama4TextExperts")
        weights[name] = list((weight.mT if is_transposed else weight).shape)
    norms = {
        module.weight.numel()
        for module in model.modules()
        if type(module).__name__.endswith("RMSNorm") and getattr(module, "weight", None) is not None
    }
    return {"weights": weights, "norms": list(norms), "config": model.config.to_dict()}


if __name__ == "__main__":
    configs = json.load(sys.stdin)
    json.dump({name: describe(build(fields)) for name, fields in configs.items()}, sys.stdout)
