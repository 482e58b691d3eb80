"""Memory that the ranks of one machine share."""

from collections.abc import Iterable

from stoker import _native
from stoker.errors import InputError
from stoker.runtime import Runtime


class PeerMemory:
    """What the ranks, each a process of its own, pass as `peers` to exchange tensors.

    Each makes one of the same size, sends its handle to the others in any way, and connects. Keep
    it until every rank's last exchange is complete.
    """

    def __init__(self, runtime: Runtime, size: int, *, device: int | None = None) -> None:
        if size < 0:
            raise InputError(f"the size of peer memory cannot be {size}")
        self._native = _native.PeerMemory(runtime._session, size, runtime.device(device).ordinal)

    @property
    def handle(self) -> bytes:
        return self._native.handle()

    def connect(self, handles: Iterable[bytes]) -> None:
        """Takes the handles of all ranks in their order, this one's among them."""
        handles = list(handles)
        for rank, handle in enumerate(handles):
            if not isinstance(handle, bytes):
                raise InputError(
                    f"the handle of rank {rank} is a {type(handle).__name__}; expected bytes"
                )
        self._native.connect(handles)

    def __dlpack__(self, **_: object) -> object:
        return self._native.capsule()

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._native.dlpack_device()
