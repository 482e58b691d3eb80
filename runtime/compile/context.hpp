#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include <stoker/runtime.hpp>

#include "cache/cache.hpp"
#include "runtime/compile/file_view.hpp"
#include "runtime/compile/workspace.hpp"
#include "runtime/core/settings.hpp"

namespace stoker::compile {

// What all of one Runtime's lookups and compiles share. Thread-safe.
struct Context {
  using Sink = std::function<void(LogLevel, std::string_view)>;

  // `settings` outlives the context.
  Context(const core::Settings& settings, Sink sink);

  void log(LogLevel level, const std::string& message) const;

  const core::Settings& settings;
  const Sink sink;
  std::atomic<bool> cancelled = false;
  const Workspace::Host host;
  cache::Cache store;
  StampCache stamps;

  std::atomic<std::uint64_t> store_hits = 0;
  std::atomic<std::uint64_t> compiled = 0;
  std::atomic<std::uint64_t> failed = 0;
  std::atomic<std::uint64_t> batches = 0;
  std::atomic<std::uint64_t> assembled = 0;
};

}  // namespace stoker::compile
