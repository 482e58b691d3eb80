#pragma once

#include <memory>
#include <span>

#include "base/clock.hpp"
#include "base/threads.hpp"
#include "runtime/backends/backend.hpp"

namespace stoker::core {

// What a Runtime takes from outside. Tests pass their own, to compile in process and to control the
// time.
struct Dependencies {
  std::shared_ptr<Clock> clock = std::make_shared<Clock>();
  std::shared_ptr<Threads> threads = std::make_shared<Threads>();
  std::span<const backends::Backend* const> backends = backends::all_backends();
};

}  // namespace stoker::core
