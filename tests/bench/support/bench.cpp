#include "tests/bench/support/bench.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstdio>
#include <exception>

namespace stoker::bench {
namespace {

void print_against(std::string_view what, double figure, std::string_view unit,
                   std::string_view bound, double target, bool met) {
  print_figure(what, fmt::format("{:.2f} {} (target: {} {}; {})", figure, unit, bound, target,
                                 met ? "met" : "MISSED"));
}

}  // namespace

int run(int argc, char** argv, void (*benchmark)(bool trial)) {
  const bool trial = argc == 2 && std::string_view(argv[1]) == "--trial";
  if (argc > 1 && !trial) {
    fmt::print(stderr, "usage: {} [--trial]\n", argv[0]);
    return 2;
  }
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);  // So that standby compilers count as its children.
  try {
    if (trial) fmt::print("A trial at small sizes: its figures say nothing about the targets.\n");
    benchmark(trial);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", argv[0], error.what());
    return 1;
  }
}

void print_figure(std::string_view what, std::string_view figure) {
  fmt::print("  {:<44} {}\n", what, figure);
  std::fflush(stdout);
}

void print_at_least(std::string_view what, double figure, double target, std::string_view unit) {
  print_against(what, figure, unit, "at least", target, figure >= target);
}

void print_at_most(std::string_view what, double figure, double target, std::string_view unit) {
  print_against(what, figure, unit, "at most", target, figure <= target);
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples.at(samples.size() / 2);
}

}  // namespace stoker::bench
