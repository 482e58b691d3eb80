#pragma once

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "tools/check/common/report.hpp"

namespace stoker::check {

// One kernel's findings. A line may be reached many times, and says each thing once.
class Findings {
 public:
  void add(Finding finding) {
    const auto is_alike = [&](const Finding& other) {
      return other.rule == finding.rule && other.place == finding.place;
    };
    const bool is_decided = finding.severity != Severity::unchecked;
    const auto says_it = [&](const Finding& other) {
      return is_alike(other) && (!is_decided || other.message == finding.message);
    };
    if (std::ranges::any_of(all_, says_it) || std::ranges::count_if(all_, is_alike) >= kMostAlike)
      return;
    std::erase_if(all_, [&](const Finding& other) {
      return is_alike(other) && other.severity == Severity::unchecked;
    });
    all_.push_back(std::move(finding));
  }

  void error(Rule rule, const Place& place, std::string message, std::vector<Note> notes = {}) {
    add({Severity::error, rule, place, std::move(message), std::move(notes)});
  }
  void warn(Rule rule, const Place& place, std::string message, std::vector<Note> notes = {}) {
    add({Severity::warning, rule, place, std::move(message), std::move(notes)});
  }
  void skip(Rule rule, const Place& place, std::string message) {
    add({Severity::unchecked, rule, place, std::move(message)});
  }

  // The errors first.
  std::vector<Finding> sorted() const {
    std::vector<Finding> findings;
    for (const Severity severity : {Severity::error, Severity::warning, Severity::unchecked}) {
      std::ranges::copy_if(all_, std::back_inserter(findings),
                           [&](const Finding& finding) { return finding.severity == severity; });
    }
    return findings;
  }

 private:
  static constexpr int kMostAlike = 4;

  std::vector<Finding> all_;
};

}  // namespace stoker::check
