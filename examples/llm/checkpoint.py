"""Reads a Llama from the Hugging Face hub or from a directory."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from jinja2.sandbox import ImmutableSandboxedEnvironment
from safetensors.torch import load_file
from tokenizers import Tokenizer

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


class UnsupportedModel(ValueError):
    pass


@dataclass(frozen=True)
class Config:
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    eps: float
    rope_theta: float
    context: int
    end_tokens: list[int]


class Checkpoint:
    def __init__(self, name: str) -> None:
        self.directory = Path(name)
        if not self.directory.is_dir():
            wanted = ["*.safetensors", "config.json", "tokenizer*.json", "chat_template.jinja"]
            self.directory = Path(snapshot_download(name, allow_patterns=wanted))
        self.config = _read_config(self._json("config.json"))
        self.tokenizer = Tokenizer.from_file(str(self.directory / "tokenizer.json"))

    def weights(self, dtype: str, device: torch.device) -> dict[str, torch.Tensor]:
        """Copies, since a tensor within a file need not be aligned."""
        return {
            name: weight.to(device, DTYPES[dtype], copy=True)
            for file in sorted(self.directory.glob("*.safetensors"))
            for name, weight in load_file(file).items()
        }

    def encode(self, prompt: str) -> list[int]:
        """As a user's turn, if the model has a chat template."""
        settings = self._json("tokenizer_config.json")
        file = self.directory / "chat_template.jinja"
        template = file.read_text("utf-8-sig") if file.exists() else settings.get("chat_template")
        if template:
            jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
            prompt = jinja.from_string(template).render(
                messages=[{"role": "user", "content": prompt}],
                add_generation_prompt=True,
                **{name: token for name, token in settings.items() if name.endswith("_token")},
            )
        return list(self.tokenizer.encode(prompt, add_special_tokens=not template).ids)

    def _json(self, name: str) -> dict[str, Any]:
        return dict(json.loads((self.directory / name).read_bytes()))


def _read_config(fields: dict[str, Any]) -> Config:
    rope = fields.get("rope_parameters") or fields.get("rope_scaling") or {}
    found = fields | {"rope_type": rope.get("rope_type", rope.get("type", "default"))}
    supported = {
        "model_type": "llama",
        "hidden_act": "silu",
        "attention_bias": False,
        "mlp_bias": False,
        "rope_type": "default",
    }
    for name, value in supported.items():
        if found.get(name, value) != value:
            raise UnsupportedModel(f"{name} is {found[name]!r}; this engine has only {value!r}")
    heads, end = fields["num_attention_heads"], fields.get("eos_token_id")
    return Config(
        layers=fields["num_hidden_layers"],
        heads=heads,
        kv_heads=fields.get("num_key_value_heads") or heads,
        head_dim=fields.get("head_dim") or fields["hidden_size"] // heads,
        eps=fields["rms_norm_eps"],
        rope_theta=rope.get("rope_theta") or fields.get("rope_theta", 10000),
        context=fields["max_position_embeddings"],
        end_tokens=end if isinstance(end, list) else [] if end is None else [end],
    )
