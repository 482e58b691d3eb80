"""The runtime, its store, and the functions that use a default runtime."""

import atexit
import dataclasses
import json
import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from stoker import _interop, _native, records
from stoker._native import Future, Kernel, Template
from stoker.errors import InputError
from stoker.records import Path, Source

OnMiss = Literal["compile", "warn", "error", "fallback"]
Plan = Path | Mapping[str, Any] | Source | Iterable[Mapping[str, Any] | Source]
OnProgress = Callable[[records.PrewarmProgress], object]

_sessions: weakref.WeakSet[_native.Session] = weakref.WeakSet()


@atexit.register
def _stop_compilers() -> None:
    # A daemon thread can keep a runtime from ever being destroyed.
    for session in list(_sessions):
        session.shut_down()
    _native.close_mail()


def _template_name(template: Path) -> str:
    if not isinstance(template, str | os.PathLike):
        raise InputError(
            f"expected a template's name or directory, not a {type(template).__name__}"
        )
    if not isinstance(template, str):
        return os.path.abspath(template)
    # A Runtime remembers templates by name, and the working directory may change.
    if template.startswith("/") or not _native.is_template_path(template):
        return template
    return os.path.join(os.getcwd(), template.removeprefix("./"))


def _subject(
    what: Path | Source, values: Mapping[str, object], kernel_name: str = ""
) -> str | Source:
    if isinstance(what, str | os.PathLike):
        if kernel_name:
            raise InputError(
                f"a template takes its values as keywords, and no kernel name; got {kernel_name!r}"
            )
        return _template_name(what)
    if values and isinstance(what, Source):
        raise InputError(f"a Source takes no values, but got {', '.join(values)}")
    return what


def _ordinal(device: int | None) -> int:
    if device is not None and not (hasattr(device, "__index__") and device >= 0):
        raise InputError(f"device is {device!r}; expected an ordinal from 0, or None")
    return -1 if device is None else device


class Runtime:
    """Finds, compiles, stores and loads kernels. Every call is thread-safe.

    Making one reads the settings and nothing else. With the prefix "DG", DG_JIT_X is read before
    STOKER_JIT_X. `settings` beat the environment, which beats `defaults`; both use bare names such
    as "CACHE_DIR". `environment` is read in place of the process's. `signature` and `post_hook`
    serve every Source that has none. Messages go to the logger named `logger`. `host_tensors` lets
    a device be given tensors in ordinary host memory, for machines whose devices can read it.

    In the methods, `what` is a template (a name or directory) with keyword values, or a Source.
    `device` is an ordinal, by default that of the calling thread's current device.
    """

    def __init__(
        self,
        prefix: str = "",
        *,
        settings: Mapping[str, object] | None = None,
        defaults: Mapping[str, object] | None = None,
        include_dirs: Sequence[Path] = (),
        environment: Mapping[str, str] | None = None,
        signature: str = "",
        post_hook: Path = "",
        logger: str = "stoker",
        host_tensors: bool = False,
    ) -> None:
        if not isinstance(logger, str):
            raise InputError(f"logger is a {type(logger).__name__}; expected a logger's name")
        self._session = _native.Session(
            prefix,
            _interop.text_map(settings or {}),
            _interop.text_map(defaults or {}),
            _interop.texts(include_dirs, "include_dirs"),
            None if environment is None else dict(environment),
            signature,
            os.fspath(post_hook),
            logger,
            host_tensors,
        )
        _sessions.add(self._session)
        self.store = Store(self._session)

    def template(self, template: Path, /) -> Template:
        """A callable that finds the kernel which fits its arguments, and launches it."""
        return self._session.template(_template_name(template))

    def kernel(
        self,
        what: Path | Source,
        kernel_name: str = "",
        /,
        *,
        device: int | None = None,
        on_miss: OnMiss | None = None,
        stream: object = 0,
        **values: object,
    ) -> Kernel:
        """One loaded kernel. `kernel_name` picks among several in a Source without an entry.

        No fallback is given while `stream` is being captured.
        """
        subject = _subject(what, values, kernel_name)
        return self._session.kernel(
            subject, values, kernel_name, _ordinal(device), on_miss, stream or 0
        )

    def request(
        self,
        what: Path | Source,
        kernel_name: str = "",
        /,
        *,
        device: int | None = None,
        **values: object,
    ) -> Future:
        """The same in the background. Requests that arrive together share a batch."""
        subject = _subject(what, values, kernel_name)
        return self._session.request(subject, values, kernel_name, _ordinal(device))

    def render(self, template: Path, /, *, target: str = "", **values: object) -> Source:
        """The source of a specialization. With a target, this needs no device."""
        return self._session.render(_template_name(template), values, target or "")

    def compile(
        self, what: Path | Source, /, *, target: str = "", **values: object
    ) -> records.Binary:
        """A binary, from the store or the compiler. With a target, this needs no device."""
        return self._session.compile(_subject(what, values), values, target or "")

    def why(
        self, what: Path | Source, /, *, target: str = "", **values: object
    ) -> records.Explanation:
        """Whether the store has a kernel, and if not, what differs."""
        return self._session.why(_subject(what, values), values, target or "")

    def layout(self, template: Path, /, **values: object) -> records.CallLayout:
        """The dtypes and shapes of a call. What `values` leave open comes from the example."""
        return self._session.layout(_template_name(template), values)

    def prewarm(
        self,
        plan: Plan,
        *,
        targets: Sequence[str] = (),
        progress: OnProgress | None = None,
        check: bool = False,
    ) -> records.PrewarmReport:
        """Compiles what the store lacks, in batches. A kernel that fails is reported.

        With `check` nothing is compiled, and the report's `missing` lists what the store lacks. An
        item of a plan may also be {"model": config, "tp": 8} or {"history": store}.
        """
        wanted = _interop.plan_for_native(plan)
        return self._session.prewarm(wanted, _interop.texts(targets, "targets"), progress, check)

    def derive_plan(self, plan: Plan, *, targets: Sequence[str] = ()) -> dict[str, Any]:
        """The same plan with each model replaced by the items that it stands for."""
        wanted = _interop.plan_for_native(plan)
        return dict(
            json.loads(self._session.derive_plan(wanted, _interop.texts(targets, "targets")))
        )

    def preload(
        self, plan: Plan, *, devices: Sequence[int] = (), progress: OnProgress | None = None
    ) -> records.PrewarmReport:
        """Prewarms, then loads the plan onto every device, or onto `devices`."""
        return self._session.preload(_interop.plan_for_native(plan), list(devices), progress)

    def tune(
        self,
        template: Path,
        /,
        *,
        device: int | None = None,
        again: bool = False,
        progress: Callable[[records.TuneProgress], object] | None = None,
        **values: object,
    ) -> records.TuneReport:
        """Finds the fastest of a template's candidates for one shape, and keeps it in the store.

        It resumes where an earlier call was cut short. With `again`, it measures anew.
        """
        name = _template_name(template)
        return self._session.tune(name, values, _ordinal(device), again, progress)

    def time(
        self, work: Callable[[], object], /, *, device: int | None = None, seconds: float = 0.1
    ) -> records.Timing:
        """Times what `work` launches on the default stream, with a cold L2, for about `seconds`."""
        return self._session.time(work, _ordinal(device), seconds)

    def seal(
        self, policy: OnMiss = "error", hook: Callable[[records.Miss], object] | None = None
    ) -> None:
        """Ends the warm-up: `policy` replaces ON_MISS, and `hook` hears of every later miss."""
        if hook is not None and not callable(hook):
            raise InputError(f"hook is {hook!r}; expected a function, or None")
        self._session.seal(policy, hook)

    def refresh(self) -> None:
        """Makes later requests check templates, headers, toolchains and tuning again."""
        self._session.refresh()

    def cancel(self) -> None:
        """Stops this runtime's compilers for good. All but loaded kernels then raise Cancelled."""
        self._session.cancel()

    def synchronize(self, stream: object = 0, *, device: int | None = None) -> None:
        """Waits for a stream, and raises DriverError if one of its kernels faulted."""
        self._session.synchronize(_ordinal(device), stream or 0)

    def probe(self) -> records.Fit:
        """Whether compiler, target and driver fit. It compiles nothing."""
        return self._session.probe()

    def diagnose(self) -> list[records.BackendStatus]:
        """Tries every back end's toolchain and driver."""
        return self._session.diagnose()

    def target(self) -> str:
        """TARGET, else the current device's."""
        return self._session.target()

    def device_count(self) -> int:
        return self._session.device_count()

    def device(self, ordinal: int | None = None) -> records.DeviceInfo:
        return self._session.device(_ordinal(ordinal))

    def template_names(self) -> list[str]:
        return self._session.template_names()

    def settings(self) -> dict[str, records.SettingInfo]:
        return {setting.name: setting for setting in self._session.settings()}

    def counters(self) -> dict[str, float]:
        """Hits by tier, misses by reason, and times, since the runtime was made."""
        return dict(json.loads(self._session.counters()))

    def prometheus(self, name: str = "") -> str:
        """The counters in Prometheus's text format, with `name` as their runtime label."""
        return self._session.prometheus(name)


class Store:
    """Looks after a runtime's store."""

    def __init__(self, session: _native.Session) -> None:
        self._session = session

    def entries(self) -> list[records.StoredKernel]:
        return self._session.entries()

    def show(self, key: str) -> list[records.StoredDetails]:
        """The entries under a key. Its start will do if it fits no other."""
        return self._session.show(key)

    def stats(self) -> records.StoreStats:
        return self._session.stats()

    def remote(self) -> records.RemoteStatus | None:
        """Asks the remote tier how it is. None without REMOTE."""
        return self._session.remote()

    def tunings(self) -> list[records.Tuning]:
        """The newest winner for each template, device model and shape."""
        return self._session.tunings()

    def forget_tunings(self, template_name: str) -> int:
        """Gives a template its defaults back, and returns the number of its winners."""
        return self._session.forget_tunings(template_name)

    def verify(self) -> records.VerifyReport:
        """Reads every entry, and removes the damaged ones."""
        return self._session.verify()

    def collect_garbage(self) -> records.RemovalReport:
        """Evicts the least recently used entries down to CACHE_MAX_SIZE."""
        return self._session.collect_garbage()

    def clear(self) -> records.RemovalReport:
        return self._session.clear()

    def export_bundle(
        self, file: Path, *, plan: Plan | None = None, targets: Sequence[str] = ()
    ) -> records.TransferReport:
        """Writes a bundle of all entries, or only of those for `plan` or `targets`."""
        wanted = None if plan is None else _interop.plan_for_native(plan)
        return self._session.export_bundle(
            os.fspath(file), wanted, _interop.texts(targets, "targets")
        )

    def import_bundle(self, file: Path) -> records.TransferReport:
        return self._session.import_bundle(os.fspath(file))

    def import_sources(self, folder: Path) -> records.TransferReport:
        """Adds the sources in a DeepGEMM or DeepJIT cache directory to the history."""
        return self._session.import_sources(os.fspath(folder))


# setdefault() settles a race without a lock, which a fork could leave held.
_default: dict[None, Runtime] = {}


def default_runtime() -> Runtime:
    """The runtime behind template() and kernel(), made at its first use."""
    return _default.get(None) or _default.setdefault(None, Runtime())


def template(template: Path, /) -> Template:
    """Runtime.template() on the default runtime."""
    return default_runtime().template(template)


def kernel(what: Path | Source, kernel_name: str = "", /, **options: Any) -> Kernel:
    """Runtime.kernel() on the default runtime."""
    return default_runtime().kernel(what, kernel_name, **options)


def read_source(file: Path, entry: str = "") -> Source:
    """A source file, whose directory becomes the first include directory."""
    return dataclasses.replace(_native.read_source(os.fspath(file)), entry=entry)
