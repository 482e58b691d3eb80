"""What Stoker raises. Each message gives the cause, and what to do next."""


class Error(Exception):
    """The base of all the others."""


class InputError(Error, ValueError):
    """A template, plan, value, argument, setting or file is wrong."""


class ToolchainError(Error):
    """The compiler is missing, too old or cannot be started."""


class CompileError(Error):
    """The compiler refused a kernel. The message holds its own words."""


class DriverError(Error):
    """The driver is missing, a load or launch failed, or a kernel faulted."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code  # The driver's own status, or 0 where it gave none.


class DeviceLost(DriverError):
    """A candidate has left the device unusable. The same tune() in a new process goes on."""


class StoreError(Error):
    """A file or the store cannot be read or written."""


class MissError(Error):
    """A kernel would have to be compiled, and the miss policy forbids that."""


class Timeout(Error, TimeoutError):
    """A future's time has run out. Its work goes on."""


class Cancelled(Error):
    """The work was cancelled."""
