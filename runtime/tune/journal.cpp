#include "runtime/tune/journal.hpp"

#include <fmt/core.h>

#include <vector>

#include "base/numbers.hpp"
#include "runtime/action/fields.hpp"

namespace stoker::tune {
namespace {

constexpr std::size_t kFieldsInRow = 6;

int count_in(const std::string& text) { return static_cast<int>(read_integer(text).value_or(0)); }

}  // namespace

Journal::Journal(cache::Cache& store, const Digest& key) : store_(store), key_(key) {
  const std::string text = store_.recall(key_).value_or("");
  action::FieldReader reader(text);
  std::vector<std::string> fields;
  reader("row", fields);
  for (std::size_t i = 0; i + kFieldsInRow <= fields.size(); i += kFieldsInRow) {
    rows_[fields[i]] = {count_in(fields[i + 1]),
                        fields[i + 2],
                        {read_real(fields[i + 3]).value_or(0), read_real(fields[i + 4]).value_or(0),
                         count_in(fields[i + 5])}};
  }
}

Journal::Row Journal::find(const std::string& id) const {
  const auto row = rows_.find(id);
  return row != rows_.end() ? row->second : Row();
}

void Journal::set(const std::string& id, const Row& row) {
  rows_[id] = row;
  save();
}

void Journal::clear() {
  rows_.clear();
  save();
}

void Journal::save() const {
  action::FieldWriter writer;
  writer("version", std::string("1"));
  for (const auto& [id, row] : rows_) {
    writer("row", std::vector<std::string>{id, std::to_string(row.starts), row.problem,
                                           fmt::format("{}", row.timing.seconds),
                                           fmt::format("{}", row.timing.spread),
                                           std::to_string(row.timing.runs)});
  }
  store_.remember(key_, writer.text());
}

}  // namespace stoker::tune
