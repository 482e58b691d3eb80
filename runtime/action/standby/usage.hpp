#pragma once

namespace stoker::action::standby {

// The CPU time of a command's front ends, as far as standbys answered them.
struct Usage {
  double shared_seconds = 0;  // What the standbys took for the headers, once.
  double own_seconds = 0;     // What their forks took.

  void operator+=(const Usage& other) {
    shared_seconds += other.shared_seconds;
    own_seconds += other.own_seconds;
  }
};

}  // namespace stoker::action::standby
