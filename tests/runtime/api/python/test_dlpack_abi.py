"""foreign_abi.hpp against DLPack's own header, as apache-tvm-ffi ships it."""

import subprocess
import sysconfig
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[4]

# Stoker's name, then DLPack's.
CONSTANTS = """
    kMajorVersion DLPACK_MAJOR_VERSION
    kCpu kDLCPU  kCuda kDLCUDA  kCudaHost kDLCUDAHost  kExtension kDLExtDev
    kCudaManaged kDLCUDAManaged  kAscend kDLAscend
    kInt kDLInt  kUnsigned kDLUInt  kFloat kDLFloat  kBfloat kDLBfloat  kComplex kDLComplex
    kBool kDLBool  kFloat8E4m3 kDLFloat8_e4m3fn  kFloat8E5m2 kDLFloat8_e5m2
    kFloat8E8m0 kDLFloat8_e8m0fnu  kFloat4E2m1 kDLFloat4_e2m1fn
    ManagedTensor::kReadOnly DLPACK_FLAG_BITMASK_READ_ONLY
    ManagedTensor::kCopied DLPACK_FLAG_BITMASK_IS_COPIED
    ManagedTensor::kPadded DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED"""
STRUCTS = {
    ("Tensor", "DLTensor"): """
        data data  device_type device.device_type  device_id device.device_id  rank ndim
        code dtype.code  bits dtype.bits  lanes dtype.lanes  shape shape  strides strides
        byte_offset byte_offset""",
    ("ManagedTensor", "DLManagedTensorVersioned"): """
        major version.major  minor version.minor  context manager_ctx  deleter deleter
        flags flags  tensor dl_tensor""",
    ("Exchange", "DLPackExchangeAPI"): """
        major header.version.major  minor header.version.minor  older header.prev_api
        allocate managed_tensor_allocator  export_managed managed_tensor_from_py_object_no_sync
        import_managed managed_tensor_to_py_object_no_sync
        export_borrowed dltensor_from_py_object_no_sync  current_stream current_work_stream""",
}


def pairs(text):
    return zip(text.split()[::2], text.split()[1::2], strict=True)


def test_the_layouts_and_numbers_are_dlpacks():
    claims = [f"long(ours::{ours}) == long({theirs})" for ours, theirs in pairs(CONSTANTS)]
    for (ours, theirs), fields in STRUCTS.items():
        claims.append(f"sizeof(ours::{ours}) == sizeof({theirs})")
        for our, their in pairs(fields):
            claims.append(f"offsetof(ours::{ours}, {our}) == offsetof({theirs}, {their})")
            claims.append(f"sizeof(ours::{ours}{{}}.{our}) == sizeof({theirs}{{}}.{their})")
    source = """
        #include <dlpack/dlpack.h>
        #include "runtime/api/python/foreign_abi.hpp"
        namespace ours = stoker::python::dlpack;
    """ + "".join(f"static_assert({claim});\n" for claim in claims)
    dlpack = Path(find_spec("tvm_ffi").origin).parent / "include"
    includes = [f"-I{path}" for path in (ROOT, dlpack, sysconfig.get_path("include"))]
    command = ["c++", "-std=c++20", "-fsyntax-only", *includes, "-x", "c++", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
