"""Stand-ins for what a test cannot have: tensors on a GPU, and a compiler that takes its time."""

import ctypes
import os
import select
from pathlib import Path

ROOT = Path(__file__).resolve().parents[4]
BUILD = Path(os.environ.get("STOKER_BINARY_DIR", ROOT / "build"))


class Foreign:
    """A NumPy array behind nothing but DLPack, which may claim to be on another device."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device, self.streams = array, device, []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, **options):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(**options)
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        device_offset = 40  # In DLManagedTensorVersioned.
        address = pointer_of(capsule, b"dltensor_versioned") + device_offset
        (ctypes.c_int32 * 2).from_address(address)[:] = self.device
        return capsule


class Legacy:
    """The same as before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return (1, 0)

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class HeldCompiler:
    """A host compiler whose first build waits until it is released."""

    def __init__(self):
        directory = Path.cwd()
        self.started, self.released = directory / "started", directory / "released"
        os.mkfifo(self.started)
        os.mkfifo(self.released)
        program = directory / "held-c++"
        program.write_text(
            f"""#!/bin/sh
            case " $* " in *" -shared "*)
              if mkdir '{directory}/once' 2>/dev/null; then
                echo $$ >'{self.started}'; read _ <'{self.released}'
              fi
            esac
            exec g++ "$@"
            """
        )
        program.chmod(0o755)
        self.settings = {"HOST_COMPILER": program}

    def wait_for_start(self):
        self.pid = int(self.started.read_text())
        return self.pid

    def release(self):
        self.released.write_text("\n")


def ends(pid):
    """Whether a process has ended, or does so within a minute."""
    try:
        handle = os.pidfd_open(pid)
    except ProcessLookupError:
        return True
    with os.fdopen(handle) as process:
        return bool(select.select([process], [], [], 60)[0])
