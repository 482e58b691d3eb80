from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, final

from stoker import records
from stoker.records import Source

_OnMiss: TypeAlias = Literal["compile", "warn", "error", "fallback"]
_Extent: TypeAlias = int | Sequence[int]
_Values: TypeAlias = dict[str, object]
_Plan: TypeAlias = str | tuple[str, list[Source]]
_OnProgress: TypeAlias = Callable[[records.PrewarmProgress], object] | None

@final
class Claim:
    """The right to compile one key of another JIT."""

    def release(self) -> None: ...

@final
class Artifacts:
    def __init__(self, jit: str, settings: dict[str, str], logger: str, /) -> None: ...
    def get(self, key: str, /) -> dict[str, bytes] | None: ...
    def extract(self, key: str, directory: str, /) -> list[str] | None: ...
    def claim(self, key: str, name: str, /) -> Claim | None: ...
    def put(self, key: str, name: str, files: dict[str, bytes], seconds: float, /) -> None: ...
    def pass_on(self, name: str, reason: str, /) -> None: ...

@final
class Template:
    """Finds the kernel that fits a call's arguments, and launches it."""

    def __call__(
        self,
        *args: object,
        stream: object = None,
        on_miss: _OnMiss | None = None,
        cooperative: bool = False,
        dependent: bool = False,
        **values: object,
    ) -> None: ...
    def workspace_bytes(self, *args: object, **values: object) -> list[int]:
        """The least size of each workspace of the same call."""

    @property
    def info(self) -> records.TemplateInfo: ...

@final
class Kernel:
    """A kernel that is loaded on one device."""

    def __call__(
        self,
        *args: object,
        stream: object = None,
        cooperative: bool = False,
        dependent: bool = False,
        **values: object,
    ) -> None:
        """Launches a template's kernel as the template says."""

    def launch(
        self,
        *args: object,
        grid: _Extent,
        block: _Extent = 1,
        cluster: _Extent = 1,
        shared_bytes: int = 0,
        stream: object = None,
        cooperative: bool = False,
        dependent: bool = False,
    ) -> None:
        """Launches with the kernel's own parameters."""

    def workspace_bytes(self, *args: object, **values: object) -> list[int]:
        """The least size of each workspace of the same call."""

    @property
    def info(self) -> records.KernelInfo: ...
    @property
    def key(self) -> str: ...
    @property
    def device(self) -> int: ...
    @property
    def was_compiled(self) -> bool:
        """False if the binary came from the store."""

    @property
    def is_fallback(self) -> bool:
        """True for a fallback kernel, served while the exact one compiles."""

@final
class Future:
    """A kernel that is being found, compiled and loaded in the background."""

    def done(self) -> bool: ...
    def wait(self, timeout: float | None = None) -> bool:
        """Waits `timeout` seconds at most, and returns done()."""

    def result(self, timeout: float | None = None) -> Kernel:
        """Raises what Runtime.kernel() would, Cancelled, or Timeout."""

    def cancel(self) -> None:
        """Withdraws the request. Its compiler is stopped if no other request needs it."""

@final
class Session:
    def __init__(
        self,
        prefix: str,
        settings: dict[str, str],
        defaults: dict[str, str],
        include_dirs: list[str],
        environment: dict[str, str] | None,
        signature: str,
        post_hook: str,
        logger: str,
        host_tensors: bool,
        /,
    ) -> None: ...
    def template(self, name: str, /) -> Template: ...
    def kernel(
        self,
        what: str | Source,
        values: _Values,
        kernel_name: str,
        ordinal: int,
        on_miss: _OnMiss | None,
        stream: object,
        /,
    ) -> Kernel: ...
    def request(
        self, what: str | Source, values: _Values, kernel_name: str, ordinal: int, /
    ) -> Future: ...
    def compile(self, what: str | Source, values: _Values, target: str, /) -> records.Binary: ...
    def why(self, what: str | Source, values: _Values, target: str, /) -> records.Explanation: ...
    def render(self, name: str, values: _Values, target: str, /) -> Source: ...
    def layout(self, name: str, values: _Values, /) -> records.CallLayout: ...
    def prewarm(
        self, plan: _Plan, targets: list[str], progress: _OnProgress, check: bool, /
    ) -> records.PrewarmReport: ...
    def derive_plan(self, plan: _Plan, targets: list[str], /) -> str: ...
    def preload(
        self, plan: _Plan, devices: list[int], progress: _OnProgress, /
    ) -> records.PrewarmReport: ...
    def tune(
        self,
        name: str,
        values: _Values,
        ordinal: int,
        again: bool,
        progress: Callable[[records.TuneProgress], object] | None,
        /,
    ) -> records.TuneReport: ...
    def time(
        self, work: Callable[[], object], ordinal: int, seconds: float, /
    ) -> records.Timing: ...
    def seal(self, policy: _OnMiss, hook: Callable[[records.Miss], object] | None, /) -> None: ...
    def synchronize(self, ordinal: int, stream: object, /) -> None: ...
    def device(self, ordinal: int, /) -> records.DeviceInfo: ...
    def refresh(self) -> None: ...
    def cancel(self) -> None: ...
    def counters(self) -> str: ...
    def prometheus(self, name: str, /) -> str: ...
    def probe(self) -> records.Fit: ...
    def diagnose(self) -> list[records.BackendStatus]: ...
    def target(self) -> str: ...
    def device_count(self) -> int: ...
    def template_names(self) -> list[str]: ...
    def settings(self) -> list[records.SettingInfo]: ...
    def entries(self) -> list[records.StoredKernel]: ...
    def show(self, key: str, /) -> list[records.StoredDetails]: ...
    def stats(self) -> records.StoreStats: ...
    def remote(self) -> records.RemoteStatus | None: ...
    def tunings(self) -> list[records.Tuning]: ...
    def forget_tunings(self, name: str, /) -> int: ...
    def verify(self) -> records.VerifyReport: ...
    def collect_garbage(self) -> records.RemovalReport: ...
    def clear(self) -> records.RemovalReport: ...
    def export_bundle(
        self, file: str, plan: _Plan | None, targets: list[str], /
    ) -> records.TransferReport: ...
    def import_sources(self, directory: str, /) -> records.TransferReport: ...
    def import_bundle(self, file: str, /) -> records.TransferReport: ...

def version() -> str: ...
def read_source(file: str, /) -> Source: ...
def is_template_path(name: str, /) -> bool: ...
def close_mail() -> None: ...
