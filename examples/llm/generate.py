"""Answers a prompt with a Llama whose arithmetic is Stoker's kernels."""

import argparse
import sys
from itertools import takewhile

from checkpoint import DEFAULT_MODEL, DTYPES, Checkpoint
from engine import Llama, torch_device
from tokenizers.decoders import DecodeStream

import stoker


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the hub, or a directory")
    parser.add_argument("--dtype", default="f32", choices=DTYPES)
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    options = parser.parse_args()

    runtime = stoker.Runtime()
    checkpoint = Checkpoint(options.model)
    weights = checkpoint.weights(options.dtype, torch_device(runtime))
    llama = Llama(runtime, checkpoint.config, weights)
    tokens = llama.generate(checkpoint.encode(options.prompt), options.tokens)
    stream = DecodeStream(skip_special_tokens=True)
    for token in takewhile(lambda token: token not in checkpoint.config.end_tokens, tokens):
        print(stream.step(checkpoint.tokenizer, token) or "", end="", flush=True)
    print()
    print(f"{runtime.counters()['compiled']} kernels were compiled", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, stoker.Error) as error:
        sys.exit(f"error: {error}")
