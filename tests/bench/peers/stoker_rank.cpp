// One rank of an engine that embeds Stoker: it preloads the plan that it is given.

#include <cstdio>

#include <stoker/stoker.hpp>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  try {
    stoker::Runtime runtime({.log = [](stoker::LogLevel, std::string_view) {}});
    const stoker::PrewarmReport report = runtime.preload(stoker::read_plan(argv[1]));
    return report.loaded > 0 && report.loaded == report.distinct ? 0 : 1;
  } catch (const stoker::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
