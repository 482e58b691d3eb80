"""Plain data that goes into and comes out of the library. The fields are filled by name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Source:
    """Kernel source as text.

    `entry` is a kernel's name or a template instantiation. Without one the text is compiled whole,
    and may hold several kernels. `signature` is any text that must be part of the key. `post_hook`
    is a program that may rewrite the new binary. `name` is the file name that messages show.
    """

    text: str
    entry: str = ""
    flags: Sequence[str] = ()
    defines: Mapping[str, str | int | float] = field(default_factory=dict)
    include_dirs: Sequence[Path] = ()
    link_flags: Sequence[str] = ()
    signature: str = ""
    post_hook: Path = ""
    name: str = ""


@dataclass(frozen=True)
class KernelInfo:
    """What a binary says about one of its kernels."""

    symbol: str
    parameter_sizes: list[int] | None
    registers: int
    spills: int
    local_bytes: int
    static_shared_bytes: int
    max_threads: int
    cluster: tuple[int, int, int] | None


@dataclass(frozen=True)
class Binary:
    """A compiled kernel. `was_compiled` is false if it came from the store."""

    key: str
    target: str
    was_compiled: bool
    symbol: str
    data: bytes = field(repr=False)
    kernels: list[KernelInfo]
    log: str


Access = Literal["in", "out", "inout", "workspace"]


@dataclass(frozen=True)
class ArgumentInfo:
    """One of a template's `args`. Expressions are as the template writes them."""

    description: str
    kind: Literal["tensor", "scalar", "struct"]
    access: Access
    dtype: str
    shape: list[str] | None
    condition: str
    is_implied: bool
    size: int  # Of a struct.
    align: int


@dataclass(frozen=True)
class TemplateInfo:
    """A template. `params` and `dims` map names to descriptions."""

    name: str
    description: str
    folder: str
    sections: list[str]
    params: dict[str, str]
    dims: dict[str, str]
    args: dict[str, ArgumentInfo]
    example: dict[str, str]


@dataclass(frozen=True)
class TensorSpec:
    """A tensor that a call needs."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    access: Access


@dataclass(frozen=True)
class CallLayout:
    """The values and tensors of one call of a template."""

    values: dict[str, str]
    tensors: list[TensorSpec]


@dataclass(frozen=True)
class DeviceInfo:
    """A device, with the facts that a template's expressions can use."""

    ordinal: int
    name: str
    target: str
    facts: dict[str, int]
    is_cpu: bool


@dataclass(frozen=True)
class BackendStatus:
    """What one back end finds on this machine. A problem is empty where all is well."""

    name: str
    toolchain: str
    toolchain_problem: str
    driver: str
    driver_problem: str
    devices: list[DeviceInfo]


@dataclass(frozen=True)
class Fit:
    """Whether this machine can compile for the runtime's target, and run the result."""

    target: str
    toolchain: str
    driver: str
    can_compile: bool
    can_run: bool
    on_cpu: bool
    problems: list[str]


@dataclass(frozen=True)
class Explanation:
    """Whether a request would hit, and if not, how it differs from the nearest entry."""

    key: str
    hit: bool
    reasons: list[str]


@dataclass(frozen=True)
class Miss:
    """A request for a kernel that was neither loaded nor in the store."""

    kernel: str
    template_name: str
    values: dict[str, str]
    key: str
    target: str
    reason: str


@dataclass(frozen=True)
class Failure:
    """A kernel of a plan that did not compile or load."""

    kernel: str
    target: str
    message: str


@dataclass(frozen=True)
class PrewarmProgress:
    """How far a plan has come. `fraction` goes from 0 to 1."""

    distinct: int
    cached: int
    compiled: int
    failed: int
    fraction: float


@dataclass(frozen=True)
class Spill:
    """A kernel that spills registers, in this many instructions."""

    kernel: str
    target: str
    spills: int
    local_bytes: int


@dataclass(frozen=True)
class PrewarmReport:
    """How many of a plan's kernels were found, compiled and loaded, and which failed."""

    requested: int
    distinct: int
    cached: int
    compiled: int
    batches: int
    alone: int
    loaded: int
    failures: list[Failure]
    missing: list[Miss]
    spills: list[Spill]
    skipped: list[Failure]


@dataclass(frozen=True)
class SettingInfo:
    """A setting in force. `origin` is a variable's name, 'option' or 'default'."""

    name: str
    value: str
    origin: str
    help: str


@dataclass(frozen=True)
class StoredKernel:
    """An entry of the store. Times are in seconds since 1970."""

    key: str
    name: str
    target: str
    symbol: str
    bytes: int
    created: int
    used: int
    kind: str
    jit: str
    compile_seconds: float


@dataclass(frozen=True)
class StoredDetails:
    """All that the store keeps about an entry."""

    summary: StoredKernel
    template_name: str
    values: dict[str, str]
    source: Source
    environment: dict[str, str]
    toolchain: str
    headers: dict[str, str]
    kernels: list[KernelInfo]
    log: str
    versions: dict[str, str]


@dataclass(frozen=True)
class StoreLayer:
    """One directory or bundle of CACHE_DIR."""

    path: str
    kind: str
    entries: int
    bytes: int


@dataclass(frozen=True)
class StoreJit:
    """What one JIT has in the store, and what it took to compile."""

    name: str
    entries: int
    binary_bytes: int
    compile_seconds: float


@dataclass(frozen=True)
class StoreStats:
    """The size of the store. `binary_bytes` is before compression."""

    entries: int
    bytes: int
    binary_bytes: int
    max_bytes: int
    layers: list[StoreLayer]
    jits: list[StoreJit]


@dataclass(frozen=True)
class VerifyReport:
    """Each problem says what was damaged, and what was done about it."""

    sound: int
    problems: list[str]


@dataclass(frozen=True)
class RemovalReport:
    """What was removed from the store."""

    entries: int
    bytes: int


@dataclass(frozen=True)
class TransferReport:
    """What went into or came out of a bundle."""

    entries: int
    already_there: int
    damaged: int
    bytes: int
    refused: int
    digest: str
    moved: int


@dataclass(frozen=True)
class RemoteStatus:
    """The state of the remote tier now. `problem` is empty if all is well."""

    address: str
    problem: str
    writable: bool
    round_trip_seconds: float
    server: str
    bytes: int
    max_bytes: int


@dataclass(frozen=True)
class Timing:
    """The median of some runs, and the range of their middle half as a share of it."""

    seconds: float
    spread: float
    runs: int


@dataclass(frozen=True)
class Tuning:
    """The fastest values for one template, device model and shape. Empty if the defaults are."""

    template_name: str
    device_model: str
    target: str
    shape: dict[str, str]
    values: dict[str, str]
    seconds: float
    default_seconds: float
    created: int


@dataclass(frozen=True)
class TuneCandidate:
    """`problem` says why it was dropped, and is empty if it was timed."""

    values: dict[str, str]
    problem: str
    seconds: float
    spread: float
    is_default: bool
    is_resumed: bool


@dataclass(frozen=True)
class TuneReport:
    """The fastest is the first of `candidates`. Calls will use it only if `stored` is true."""

    tuning: Tuning
    candidates: list[TuneCandidate]
    compiled: int
    batches: int
    stored: bool


@dataclass(frozen=True)
class TuneProgress:
    """`done` and `total` count within the stage, and `fraction` is of all the work."""

    stage: Literal["compiling", "trying", "deciding"]
    done: int
    total: int
    fraction: float
    candidate: dict[str, str]
