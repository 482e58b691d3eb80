#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <stoker/value.hpp>

namespace stoker::hardware {

// One line of the report. cases.json describes the fields.
struct Case {
  enum class Peer { none, copy, cublas };

  std::string template_name;
  TextValues values;
  TextValues check;
  Peer peer = Peer::none;
  std::map<std::string, std::uint64_t> bytes;
  double may_differ = 0;
};

// Throws InputError.
std::vector<Case> read_cases(const std::filesystem::path& file);

// `values`, with those of `others` added or put in their place.
TextValues overlaid(TextValues values, const TextValues& others);

}  // namespace stoker::hardware
