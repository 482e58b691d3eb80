"""A JIT kernel runtime for inference engines.

    rmsnorm = stoker.template("rmsnorm")
    rmsnorm(x, w, y)

Importing it starts no thread, opens no driver and reads no setting.
"""

from stoker import _native
from stoker._native import Future, Kernel, Template
from stoker.errors import (
    Cancelled,
    CompileError,
    DriverError,
    Error,
    InputError,
    MissError,
    StoreError,
    Timeout,
    ToolchainError,
)
from stoker.records import (
    ArgumentInfo,
    BackendStatus,
    Binary,
    CallLayout,
    DeviceInfo,
    Explanation,
    Failure,
    Fit,
    KernelInfo,
    Miss,
    PrewarmReport,
    Progress,
    RemoteStatus,
    RemovalReport,
    Setting,
    Source,
    Spill,
    StoredDetails,
    StoredKernel,
    StoreLayer,
    StoreStats,
    TemplateInfo,
    TensorSpec,
    TransferReport,
    VerifyReport,
)
from stoker.runtime import Runtime, Store, default_runtime, kernel, read_source, template

__version__ = _native.version()

__all__ = [
    "ArgumentInfo",
    "BackendStatus",
    "Binary",
    "CallLayout",
    "Cancelled",
    "CompileError",
    "DeviceInfo",
    "DriverError",
    "Error",
    "Explanation",
    "Failure",
    "Fit",
    "Future",
    "InputError",
    "Kernel",
    "KernelInfo",
    "Miss",
    "MissError",
    "PrewarmReport",
    "Progress",
    "RemoteStatus",
    "RemovalReport",
    "Runtime",
    "Setting",
    "Source",
    "Spill",
    "Store",
    "StoreError",
    "StoreLayer",
    "StoreStats",
    "StoredDetails",
    "StoredKernel",
    "Template",
    "TemplateInfo",
    "TensorSpec",
    "Timeout",
    "ToolchainError",
    "TransferReport",
    "VerifyReport",
    "default_runtime",
    "kernel",
    "read_source",
    "template",
]
