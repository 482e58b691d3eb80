"""A Llama for one sequence. PyTorch holds the memory, and Stoker does the arithmetic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from checkpoint import Config
from torch import Tensor

import stoker

# The most tokens in one step, which is what `stoker prewarm --max-tokens` has to cover.
MAX_TOKENS = 256
PAGE_SIZE = 16


def torch_device(runtime: stoker.Runtime) -> torch.device:
    """Where the runtime's kernels expect their tensors."""
    device = runtime.device()
    return torch.device("cpu") if device.is_cpu else torch.device("cuda", device.ordinal)


@dataclass(frozen=True)
class Layer:
    attention_norm: Tensor
    q: Tensor
    k: Tensor
    v: Tensor
    o: Tensor
    mlp_norm: Tensor
    gate_up: Tensor
    down: Tensor

    @staticmethod
    def take(weights: dict[str, Tensor], index: int) -> "Layer":
        def weight(name: str) -> Tensor:
            return weights.pop(f"model.layers.{index}.{name}.weight")

        return Layer(
            attention_norm=weight("input_layernorm"),
            q=weight("self_attn.q_proj"),
            k=weight("self_attn.k_proj"),
            v=weight("self_attn.v_proj"),
            o=weight("self_attn.o_proj"),
            mlp_norm=weight("post_attention_layernorm"),
            gate_up=torch.cat([weight("mlp.gate_proj"), weight("mlp.up_proj")]),
            down=weight("mlp.down_proj"),
        )


def rotary_table(config: Config) -> Tensor:
    """Each position's cosines, then its sines. Like the weights, it is made once."""
    exponents = torch.arange(0, config.head_dim, 2, dtype=torch.float64) / config.head_dim
    angles = torch.arange(config.context)[:, None] * config.rope_theta**-exponents
    return torch.cat([angles.cos(), angles.sin()], dim=1).float()


class Llama:
    def __init__(self, runtime: stoker.Runtime, config: Config, weights: dict[str, Tensor]) -> None:
        self.config = config
        self.table = weights["model.embed_tokens.weight"]
        self.layers = [Layer.take(weights, index) for index in range(config.layers)]
        self.final_norm = weights["model.norm.weight"]
        self.head = weights.get("lm_head.weight", self.table)
        self.cos_sin = rotary_table(config).to(self.table.device)

        self.attention = runtime.template("paged_attention")
        self.embedding = runtime.template("embedding")
        self.gemm = runtime.template("gemm")
        self.rmsnorm = runtime.template("rmsnorm")
        self.rope = runtime.template("rope")
        self.swiglu = runtime.template("swiglu")
        self.topk = runtime.template("topk")

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """The likeliest next token, `count` times."""
        config, length = self.config, len(prompt) + count
        if not prompt or length > config.context:
            raise ValueError(
                f"the prompt has {len(prompt)} tokens; expected 1 to {config.context - count}"
            )
        pages = -(-length // PAGE_SIZE)
        cache = self._new(config.layers, 2, pages, PAGE_SIZE, config.kv_heads, config.head_dim)
        # The pages are in order, so a step's keys and values can go straight to their slots.
        block_table = self._integers(range(pages))[None]
        tokens = list(prompt)
        seen = 0
        while len(tokens) < length:
            while seen < len(tokens):
                ids = self._integers(tokens[seen : seen + MAX_TOKENS])
                state = self._step(ids, seen, cache, block_table)
                seen += len(ids)
            token = block_table.new_empty(1, 1)
            self.topk(self._linear(state, self.head), self._new(1, 1), token, k=1)
            tokens.append(int(token))
            yield tokens[-1]

    def _step(self, ids: Tensor, start: int, cache: Tensor, block_table: Tensor) -> Tensor:
        """Adds the tokens to the cache, and gives the last one's normalized state."""
        config, count = self.config, len(ids)
        positions = self._integers(range(start, start + count))
        batch = block_table, self._integers([0, count]), self._integers([start + count])
        x = self._new(count, self.table.shape[1])
        self.embedding(self.table, ids, x)
        residual = torch.zeros_like(x)
        for layer, (keys, values) in zip(self.layers, cache, strict=True):
            self.rmsnorm(x, layer.attention_norm, x, residual, eps=config.eps)
            q = self._linear(x, layer.q).view(count, config.heads, config.head_dim)
            k, v = (pages.flatten(0, 1)[start : start + count] for pages in (keys, values))
            self.gemm(x, layer.k, k.view(count, -1))
            self.gemm(x, layer.v, v.view(count, -1))
            self.rope(q, positions, self.cos_sin)
            self.rope(k, positions, self.cos_sin)
            attended = torch.empty_like(q)
            self.attention(q, keys, values, *batch, attended)
            self.gemm(attended.view(count, -1), layer.o, x)

            self.rmsnorm(x, layer.mlp_norm, x, residual, eps=config.eps)
            hidden = self._new(count, layer.down.shape[1])
            self.swiglu(self._linear(x, layer.gate_up), hidden)
            self.gemm(hidden, layer.down, x)
        self.rmsnorm(x[-1:], self.final_norm, x[-1:], residual[-1:], eps=config.eps)
        return x[-1:]

    def _linear(self, x: Tensor, weight: Tensor) -> Tensor:
        y = self._new(len(x), len(weight))
        self.gemm(x, weight, y)
        return y

    def _new(self, *shape: int) -> Tensor:
        return self.table.new_empty(shape)

    def _integers(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.int32, device=self.table.device)
