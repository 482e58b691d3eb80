#include "tests/hardware/cases.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"

namespace stoker::hardware {
namespace {

TextValues pairs_of(const std::vector<const Json*>& members) {
  TextValues values;
  for (const Json* member : members) values.emplace_back(member->key(), member->text());
  return values;
}

Case read_case(const Json& json) {
  json.allow_keys({"template", "with", "each", "check", "beside", "bytes", "may_differ"});
  Case one{json.at("template").string(), pairs_of(json.members_of("with")),
           pairs_of(json.members_of("check"))};
  if (const Json* peer = json.find("beside")) {
    if (peer->string() != "copy" && peer->string() != "cublas")
      peer->fail(unknown_name("peer", peer->string(), {"copy", "cublas"}));
    one.peer = peer->string() == "copy" ? Case::Peer::copy : Case::Peer::cublas;
  }
  for (const Json* tensor : json.members_of("bytes")) one.bytes[tensor->key()] = tensor->integer();
  if (const Json* share = json.find("may_differ")) {
    one.may_differ = read_real(share->text()).value_or(-1);
    if (!(one.may_differ >= 0 && one.may_differ < 1)) share->fail("expected a share below 1");
  }
  return one;
}

}  // namespace

std::vector<Case> read_cases(const std::filesystem::path& file) {
  const JsonDocument document(read_file(file), file);
  std::vector<Case> cases;
  for (const Json* json : document.root().items()) {
    const Case common = read_case(*json);
    if (json->find("each") == nullptr) cases.push_back(common);
    for (const Json* more : json->items_of("each"))
      cases.emplace_back(common).values = overlaid(common.values, pairs_of(more->members()));
  }
  return cases;
}

TextValues overlaid(TextValues values, const TextValues& others) {
  for (const auto& other : others) {
    const auto known = std::ranges::find(values, other.first, &TextValues::value_type::first);
    (known != values.end() ? *known : values.emplace_back()) = other;
  }
  return values;
}

}  // namespace stoker::hardware
