#include "tests/bench/peers/suite.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace stoker::bench {

Suite::Suite(std::string title, const std::vector<Workload>& workloads) : name(std::move(title)) {
  std::vector<std::string> sweeps;
  for (const Workload& workload : workloads) {
    const std::string link = fmt::format("./template{}", sweeps.size());
    fs::create_directory_symlink(workload.directory, directory / link);
    sweeps.push_back(workload.plan_item(link));
    for (const std::string& headers : workload.include_dirs) {
      if (std::ranges::count(include_dirs, headers) == 0) include_dirs.push_back(headers);
    }
    Runtime runtime(workload.options(directory / "unused"));
    for (const TextValues& values : workload.kernels) {
      Item item{workload.directory, values, runtime.render(workload.directory, borrow(values))};
      item.text = fmt::format("{}\nvoid* address() {{ return (void*)&{}; }}\n",
                              replace_all(item.source.text, "#pragma once", ""), item.source.entry);
      item.file = directory / fmt::format("{}.cu", items.size());
      write_file(item.file, item.text);
      item.flags = item.source.flags;
      for (const auto& [macro, value] : item.source.defines) {
        item.flags.push_back(fmt::format("-D{}={}", macro, value));
      }
      for (const std::string& headers : item.source.include_dirs)
        item.flags.push_back("-I" + headers);
      items.push_back(std::move(item));
    }
  }
  write_file(plan, fmt::format(R"({{"kernels": [{}]}})", join(sweeps, ", ")));
}

Command Suite::nvcc_command(const Item& item) const {
  Command command = {"nvcc", "-std=c++20", "-O3", fmt::format("-arch={}", kTarget)};
  command.insert(command.end(), item.flags.begin(), item.flags.end());
  for (const std::string& headers : include_dirs) command.push_back("-I" + headers);
  return command;
}

Command Suite::settings(const fs::path& store) const {
  return {"STOKER_JIT_CACHE_DIR=" + store.string(), fmt::format("STOKER_JIT_TARGET={}", kTarget),
          "STOKER_JIT_INCLUDE_PATH=" + join(include_dirs, ":")};
}

}  // namespace stoker::bench
