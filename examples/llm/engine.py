"""A Llama for one sequence. NumPy holds the memory, and Stoker's kernels do the arithmetic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from checkpoint import Array, Config

import stoker

# The most tokens in one step, which is what `stoker prewarm --max-tokens` has to cover.
MAX_TOKENS = 256


@dataclass(frozen=True)
class Layer:
    attention_norm: Array
    q: Array
    k: Array
    v: Array
    o: Array
    mlp_norm: Array
    gate_up: Array
    down: Array

    @staticmethod
    def take(weights: dict[str, Array], index: int) -> "Layer":
        def weight(name: str) -> Array:
            return weights.pop(f"model.layers.{index}.{name}.weight")

        return Layer(
            attention_norm=weight("input_layernorm"),
            q=weight("self_attn.q_proj"),
            k=weight("self_attn.k_proj"),
            v=weight("self_attn.v_proj"),
            o=weight("self_attn.o_proj"),
            mlp_norm=weight("post_attention_layernorm"),
            gate_up=np.concatenate([weight("mlp.gate_proj"), weight("mlp.up_proj")]),
            down=weight("mlp.down_proj"),
        )


def rotary_table(config: Config) -> Array:
    """Each position's cosines, then its sines. Like the weights, it is made once."""
    speeds = config.rope_theta ** -(np.arange(0, config.head_dim, 2) / config.head_dim)
    angles = np.outer(np.arange(config.context), speeds)
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


class Llama:
    def __init__(self, runtime: stoker.Runtime, config: Config, weights: dict[str, Array]) -> None:
        self.config = config
        self.table = weights["model.embed_tokens.weight"]
        self.layers = [Layer.take(weights, index) for index in range(config.layers)]
        self.final_norm = weights["model.norm.weight"]
        self.head = weights.get("lm_head.weight", self.table)
        self.cos_sin = rotary_table(config)

        self.attention = runtime.template("attention")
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
        cache = self._new(config.layers, 2, length, config.kv_heads, config.head_dim)
        tokens = list(prompt)
        seen = 0
        while len(tokens) < length:
            while seen < len(tokens):
                ids = np.array(tokens[seen : seen + MAX_TOKENS], np.int32)
                state = self._step(ids, seen, cache)
                seen += len(ids)
            token = np.empty((1, 1), np.int32)
            self.topk(self._linear(state, self.head), self._new(1, 1), token, k=1)
            tokens.append(token.item())
            yield tokens[-1]

    def _step(self, ids: Array, start: int, cache: Array) -> Array:
        """Adds the tokens to the cache, and gives the last one's normalized state."""
        config, count = self.config, len(ids)
        positions = np.arange(start, start + count, dtype=np.int32)
        x = self._new(count, self.table.shape[1])
        self.embedding(self.table, ids, x)
        residual = np.zeros_like(x)
        for layer, (keys, values) in zip(self.layers, cache, strict=True):
            self.rmsnorm(x, layer.attention_norm, x, residual, eps=config.eps)
            q = self._linear(x, layer.q).reshape(count, config.heads, config.head_dim)
            k, v = keys[start : start + count], values[start : start + count]
            self.gemm(x, layer.k, k.reshape(count, -1))
            self.gemm(x, layer.v, v.reshape(count, -1))
            self.rope(q, positions, self.cos_sin)
            self.rope(k, positions, self.cos_sin)
            attended = np.empty_like(q)
            self.attention(q, keys, values, positions, attended)
            self.gemm(attended.reshape(count, -1), layer.o, x)

            self.rmsnorm(x, layer.mlp_norm, x, residual, eps=config.eps)
            hidden = self._new(count, layer.down.shape[1])
            self.swiglu(self._linear(x, layer.gate_up), hidden)
            self.gemm(hidden, layer.down, x)
        self.rmsnorm(x[-1:], self.final_norm, x[-1:], residual[-1:], eps=config.eps)
        return x[-1:]

    def _linear(self, x: Array, weight: Array) -> Array:
        y = self._new(len(x), len(weight))
        self.gemm(x, weight, y)
        return y

    def _new(self, *shape: int) -> Array:
        return np.empty(shape, self.table.dtype)
