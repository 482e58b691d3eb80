// A process without Python, so DeepJIT has no GIL to let go of.
#pragma once

namespace pybind11 {
struct gil_scoped_release {};
}  // namespace pybind11

inline bool Py_IsInitialized() { return false; }
inline bool PyGILState_Check() { return false; }
