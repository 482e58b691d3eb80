#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace stoker::cli {

using JsonValue = nlohmann::ordered_json;

// Bytes that are not UTF-8 become U+FFFD.
inline std::string json_text(const JsonValue& value, int indent = -1) {
  return value.dump(indent, ' ', false, JsonValue::error_handler_t::replace);
}

}  // namespace stoker::cli
