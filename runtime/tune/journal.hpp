#pragma once

#include <map>
#include <string>

#include <stoker/device.hpp>

#include "cache/cache.hpp"

namespace stoker::tune {

// What tuning one shape has found so far, so that it can resume. It is one memo of the store, in
// fields (action/fields.hpp): a "row" has an id, then the members of Row as text.
class Journal {
 public:
  struct Row {
    int starts = 0;  // Attempts that never finished, because the process died.
    std::string problem;
    Timing timing;

    bool is_settled() const { return !problem.empty() || timing.runs > 0; }
  };

  Journal(cache::Cache& store, const Digest& key);

  Row find(const std::string& id) const;
  // These two write to the store.
  void set(const std::string& id, const Row& row);
  void clear();

 private:
  void save() const;

  cache::Cache& store_;
  Digest key_;
  std::map<std::string, Row> rows_;
};

}  // namespace stoker::tune
