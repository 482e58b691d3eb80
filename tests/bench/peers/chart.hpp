#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"

namespace stoker::bench {

// One comparison, where less is better. The first bar is Stoker's.
struct Panel {
  struct Bar {
    std::string name;
    double value;
  };

  std::string title;
  std::string unit;
  std::vector<Bar> bars;

  const Bar& best_peer() const;
};

// Panels are kept as files, so that a run of one case leaves the others in the chart.
class Chart {
 public:
  explicit Chart(fs::path directory) : directory_(std::move(directory)) {}

  // Prints the panel too. `place` names it, and panels are drawn in that order.
  void add(const std::string& place, const Panel& panel) const;
  // Returns the SVG file's path.
  fs::path draw() const;

 private:
  fs::path directory_;
};

}  // namespace stoker::bench
