#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>

namespace stoker {

// An object of (name, value) pairs, in their order. The last value of a name counts. Inserting them
// with operator[] would take quadratic time, since ordered_json searches all members each time.
nlohmann::ordered_json object_of(const auto& pairs) {
  nlohmann::ordered_json::object_t members;
  members.reserve(pairs.size());
  std::map<std::string, std::size_t> places;
  for (const auto& [name, value] : pairs) {
    const auto [place, is_new] = places.emplace(name, members.size());
    if (is_new) members.emplace_back(name, nullptr);
    members.data()[place->second].second = value;
  }
  return members;
}

}  // namespace stoker
