"""Tells `stoker prewarm` when a server is ready, after sending it the requests of --sweep.

Requests go straight to the server's application, so its address and TLS do not matter.
"""

import asyncio
import itertools
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

from stoker_virtual_gpu import RUN

MOST_SEQUENCES = 1024  # An engine splits what is above its own limit.
NEW_TOKENS = 3  # One from the prompt's step, and then steps that only decode.
SECONDS_FOR_A_REQUEST = 3600  # It may wait for a large module to compile.
SAMPLINGS: list[dict[str, Any]] = [
    {"temperature": 0},
    {"temperature": 1},
    {"temperature": 0.7, "top_p": 0.9},
    {"temperature": 0.7, "top_k": 20},
    {"temperature": 0.7, "top_k": 20, "top_p": 0.9, "min_p": 0.05},
    {"temperature": 0.7, "frequency_penalty": 0.5, "repetition_penalty": 1.1},
    {"temperature": 0.7, "seed": 1, "logit_bias": {"1": 1}},
]


def sizes(most: int, per_doubling: int) -> list[int]:
    """Evenly spaced between the powers of 2, each with the number after it.

    A JIT chooses its tiles by how many of them a size fills, and Triton also compiles anew for 1
    and for multiples of 16.
    """
    found, size = {most}, 1
    while size < most:
        found |= {size, size + 1}
        step = max(1, (1 << size.bit_length() - 1) // per_doubling)
        size += step
    return sorted(found)


def requests(longest: int) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """The number of prompts, their length, and how to sample."""
    for length in sizes(longest - NEW_TOKENS - 8, 8):
        yield 1, length, SAMPLINGS[0]
    for count in sizes(MOST_SEQUENCES, 2):
        yield count, 4, SAMPLINGS[0]
    for sampling, count in itertools.product(SAMPLINGS[1:], (1, 2, 16, 65)):
        yield count, 4, sampling


class Client:
    def __init__(self, server: Any) -> None:
        self._server = server
        given = [b for a, b in itertools.pairwise(sys.argv) if a == "--api-key"]
        given += [word.partition("=")[2] for word in sys.argv if word.startswith("--api-key=")]
        self._key = given[0] if given else os.environ.get("VLLM_API_KEY", "")

    async def ask(self, path: str, body: Any = None) -> tuple[int, bytes]:
        content = b"" if body is None else json.dumps(body).encode()
        incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": content})
        answer: list[dict[str, Any]] = []

        async def send(message: dict[str, Any]) -> None:
            answer.append(message)

        headers = {"content-type": "application/json", "authorization": f"Bearer {self._key}"}
        scope = {
            "type": "http",
            "asgi": {"version": "3.0"},
            "http_version": "1.1",
            "method": "GET" if body is None else "POST",
            "scheme": "http",
            "path": path,
            "raw_path": path.encode(),
            "root_path": "",
            "query_string": b"",
            "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
            "client": ("127.0.0.1", 0),
            "server": ("127.0.0.1", 0),
            "state": dict(self._server.lifespan.state),
        }
        application = self._server.config.loaded_app
        await asyncio.wait_for(application(scope, incoming.get, send), SECONDS_FOR_A_REQUEST)
        return answer[0]["status"], b"".join(part.get("body", b"") for part in answer)

    async def expect(self, what: str, path: str, body: Any = None) -> bytes:
        status, content = await self.ask(path, body)
        if status != 200:
            raise RuntimeError(f"{path} answered {status} to {what}: {content[:300].decode()}")
        return content


async def sweep(client: Client) -> None:
    model = json.loads(await client.expect("a question", "/v1/models"))["data"][0]
    plan = list(requests(model["max_model_len"]))
    print(f"stoker: the server is ready; sending {len(plan)} requests", file=sys.stderr, flush=True)
    # Prompts start differently, or a prefix cache would shorten them.
    starts = itertools.product(range(10, 250), repeat=2)
    for count, length, sampling in plan:
        prompts = [[*next(starts), *[9] * length][:length] for _ in range(count)]
        body = {"model": model["id"], "prompt": prompts, "max_tokens": NEW_TOKENS, **sampling}
        what = f"{count} prompts of {length} tokens"
        await client.expect(what, "/v1/completions", body | {"ignore_eos": True})


async def finish(server: Any) -> None:
    client, problem = Client(server), ""
    try:
        # SGLang listens while it still warms up.
        while (await client.ask("/health"))[0] == 503:
            await asyncio.sleep(1)
        if os.path.exists(f"{RUN}/sweep"):
            await sweep(client)
    except Exception as error:
        problem = str(error) or type(error).__name__
    with open(f"{RUN}/serving", "w") as result:
        result.write(problem)
    os.rename(f"{RUN}/serving", f"{RUN}/served")


def watch(server_class: Any) -> None:
    own_startup = server_class.startup

    async def startup(self: Any, *arguments: Any, **named: Any) -> None:
        await own_startup(self, *arguments, **named)
        if not self.started:
            return
        try:
            os.mkdir(f"{RUN}/first-server")
        except FileExistsError:
            return  # An engine may have several front ends.
        self.stoker_task = asyncio.create_task(finish(self))

    server_class.startup = startup
