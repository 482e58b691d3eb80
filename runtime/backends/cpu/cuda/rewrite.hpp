#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker::backends::cpu {

// Turns what no macro can into plain C++. It takes the preprocessor's output, keeps every line
// where it was, and leaves whatever it does not understand for the compiler to report.
//
//   __global__ void k(int n) {       The body gets a stoker_host::Descriptor (host/kernel.h).
//   extern __shared__ T name[];      A reference to the block's dynamic shared memory.
//   extern __ubuf__ T name[];        The same. Any other __ubuf__ is dropped.
//   __shared__                       thread_local
//   __noinline__                     The attribute, unless it is inside one already.
//   asm("instruction;")              A compile error, if the code is emitted.
//   k<<<grid, block>>>(x)            Instantiates k, and is a fault if it runs.
//   while (flag == 0);               Also calls stoker_loop_again(), once that has been declared.
std::string rewrite(std::string_view preprocessed);

// Words, literals and single marks. Line markers and pragmas are skipped.
std::vector<std::string_view> tokenize(std::string_view text);

// The outermost function bodies, each from its opening brace to its closing one.
std::vector<std::string_view> function_bodies(std::string_view preprocessed);

}  // namespace stoker::backends::cpu
