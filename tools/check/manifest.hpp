#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <stoker/outline.hpp>

#include "base/json.hpp"
#include "tools/check/common/report.hpp"

namespace stoker::check {

// Where a template.json says things. For source that came as text, every place is empty.
class Manifest {
 public:
  explicit Manifest(const KernelOutline& kernel);

  // Of `key` in the kernel's step or section, or else of the step.
  Place field(std::string_view key) const;
  bool has(std::string_view key) const;
  Place args() const;
  Place arg(std::size_t index) const;
  // The "min" or "max" of a dim or param, where it has one.
  std::optional<std::int64_t> limit(std::string_view name, std::string_view which) const;

 private:
  const Json* find(std::string_view key) const;
  Place place_of(const Json& json, std::string_view word) const;

  std::string file_;
  std::string text_;
  std::unique_ptr<JsonDocument> document_;
  const Json* section_ = nullptr;
  const Json* step_ = nullptr;  // The section itself, if it has no steps.
};

}  // namespace stoker::check
