#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include <stoker/source.hpp>

namespace stoker {

// Integer facts by their name in expressions: "device.sm_count", "target.arch".
using Facts = std::map<std::string, std::int64_t, std::less<>>;

// What a deployment needs compiled.
struct Plan {
  // Inclusive.
  struct Range {
    std::int64_t from = 0;
    std::int64_t to = 0;
    std::int64_t step = 1;

    bool operator==(const Range&) const = default;
  };

  // The values that one param or dim takes. Text is read as the type that the template declares.
  struct Axis {
    std::string name;
    std::vector<std::variant<std::string, Range>> values;

    bool operator==(const Axis&) const = default;
  };

  // A template with every combination of the axes' values.
  struct Sweep {
    std::string template_name;  // A built-in's name or a directory.
    std::vector<Axis> with;
    std::string origin;  // Where the plan says so, for messages.
  };

  // What one rank needs to serve a model, from each template that declares its `layers`.
  struct Model {
    std::string config;  // A Hugging Face config.json, or its directory.
    // The sizes of tensor, expert and data parallelism.
    std::int64_t tp = 1;
    std::int64_t ep = 1;
    std::int64_t dp = 1;
    std::int64_t max_tokens = 16384;  // In one step.
    std::int64_t max_context = 0;     // 0: the config's.
    std::string dtype;                // Of activations. Empty: the config's.
    // If empty: the built-ins and those in TEMPLATE_PATH.
    std::vector<std::string> templates;
  };

  // The kernels that a store has recorded, rebuilt with today's templates, settings and headers.
  // If the plan names no target, each kernel keeps the target that it was recorded with.
  struct History {
    std::string store;  // A directory or a bundle. Empty: the Runtime's own.
  };

  struct Item : std::variant<Sweep, Source, Model, History> {
    using variant::variant;

    // These replace the plan's. A call that names other targets or devices skips this item.
    std::vector<std::string> targets;
    Facts facts;  // These override the plan's.
  };

  std::vector<std::string> targets;
  Facts facts;
  std::vector<Item> items;
  // The device model (a DeviceInfo::name) whose tuned kernels to include. If empty, the plan
  // includes the tuned kernels of every model, and the untuned ones.
  std::string device_model;
};

}  // namespace stoker
