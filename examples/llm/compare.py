"""Prewarms a model's kernels, then holds the engine's f32 tokens and time against transformers."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tokenizers
import torch
import transformers
from checkpoint import DEFAULT_MODEL, Checkpoint
from engine import MAX_TOKENS, Llama, torch_device

import stoker

PROMPTS = [
    "What is the capital of France, and what is it known for?",
    "Write a Python function that reverses a string.",
    "Explain why the sky is blue.",
]
NEW_TOKENS = 20
TARGET_RATIO = 20


def save_random_model(directory: Path) -> None:
    """With a token for each byte. Large weights make the tokens depend on every layer."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=256,
        hidden_size=96,
        intermediate_size=160,
        num_hidden_layers=2,
        num_attention_heads=6,
        num_key_value_heads=2,
        max_position_embeddings=512,
        initializer_range=0.2,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(directory)
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({letter: code for code, letter in enumerate(alphabet)}, [])
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel()
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(directory)


def timed(generate: Callable[[list[int]], list[int]], prompt: list[int]) -> tuple[list[int], float]:
    start = time.perf_counter()
    return generate(prompt), time.perf_counter() - start


def compare(checkpoint: Checkpoint, store: Path, prompts: list[str]) -> None:
    prewarm = ["stoker", "prewarm", "--model", str(checkpoint.directory / "config.json")]
    options = ["--dtype", "f32", "--max-tokens", str(MAX_TOKENS)]
    subprocess.run([*prewarm, *options, "--cache-dir", str(store)], check=True)
    runtime = stoker.Runtime(settings={"CACHE_DIR": store, "ON_MISS": "error"})
    device = torch_device(runtime)
    llama = Llama(runtime, checkpoint.config, checkpoint.weights("f32", device))
    model = transformers.AutoModelForCausalLM.from_pretrained(
        checkpoint.directory, dtype=torch.float32
    ).to(device)
    model.generation_config.eos_token_id = None

    def ours(prompt: list[int]) -> list[int]:
        return list(llama.generate(prompt, NEW_TOKENS))

    def theirs(prompt: list[int]) -> list[int]:
        ids = torch.tensor([prompt], device=device)
        mask = torch.ones_like(ids)
        result = model.generate(
            ids, attention_mask=mask, max_new_tokens=NEW_TOKENS, do_sample=False
        )
        return list(result[0, len(prompt) :].tolist())

    ours([0]), theirs([0])  # Neither is timed while it loads.
    our_seconds = their_seconds = 0.0
    for prompt in prompts:
        ids = checkpoint.encode(prompt)
        (actual, spent), (expected, baseline) = timed(ours, ids), timed(theirs, ids)
        our_seconds, their_seconds = our_seconds + spent, their_seconds + baseline
        print(f"{prompt[:60]}\n  {checkpoint.tokenizer.decode(actual)!r}")
        if actual != expected:
            sys.exit(f"the tokens are {actual}, and those of transformers {expected}")

    ratio = our_seconds / their_seconds
    print(f"All {len(prompts) * NEW_TOKENS} tokens equal those of transformers.")
    print(f"Compiled after the prewarm: {runtime.counters()['compiled']} kernels")
    print(
        f"Time: {our_seconds:.1f} s against {their_seconds:.1f} s, {ratio:.2f} times as long "
        f"(target: at most {TARGET_RATIO}; {'met' if ratio <= TARGET_RATIO else 'MISSED'})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the hub, or a directory")
    parser.add_argument("--tiny", action="store_true", help="a random model, which needs no hub")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if options.tiny:
            save_random_model(directory / "model")
        checkpoint = Checkpoint(str(directory / "model") if options.tiny else options.model)
        # One prompt of the tiny model's takes more than one step.
        compare(checkpoint, directory / "store", PROMPTS + [" ".join(PROMPTS * 2)] * options.tiny)


if __name__ == "__main__":
    main()
