#pragma once

#include <string>
#include <string_view>

namespace stoker::ascend {

// Whether a preprocessed source includes the C API.
bool uses_c_api(std::string_view preprocessed);

// On the chip a pointer into UB is a small number, and here it must be an address of the process.
// This makes those of a preprocessed source real, and keeps every line where it was. The names that
// it adds are in c_api/model/pointers.h.
//
//   (__ubuf__ T*)x                    x goes through UbAddress.
//   reinterpret_cast<__ubuf__ T*>(x)  The same.
//   __ubuf__ T name[n];               In a function, a reference to memory in UB. Also if extern.
//   __simd_vf__ void f() {            The body runs on the vector pipe.
//
// Address spaces are no part of a type here, so specializations that differ only in them are the
// same. All but the first are dropped.
std::string rewrite_ub_pointers(std::string_view preprocessed);

}  // namespace stoker::ascend
