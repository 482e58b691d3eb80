#pragma once

#include <stoker/outline.hpp>

#include "tools/check/findings.hpp"
#include "tools/check/manifest.hpp"

namespace stoker::check {

// A template's `args` against the kernel's parameters.
void check_arguments(const KernelOutline& kernel, const Manifest& manifest,
                     const Signature& signature, Findings& findings);

// Its launch shape against the kernel and the target.
void check_cuda_launch(const KernelOutline& kernel, const Manifest& manifest,
                       const Signature& signature, Findings& findings);
void check_ascend_launch(const KernelOutline& kernel, const Manifest& manifest,
                         const Signature& signature, const DataFlow& flow, Findings& findings);

}  // namespace stoker::check
