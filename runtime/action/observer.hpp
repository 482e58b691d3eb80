#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/process.hpp"
#include "runtime/action/file_view.hpp"

namespace stoker::action {

namespace standby {
struct Options;
}

// What some commands, and every program that they started, did with files and variables.
struct Observation {
  struct Access {
    std::optional<Stamp> stamp;           // When it was last looked at. Unset if it was absent.
    std::optional<std::uint64_t> sample;  // See preload::Event.
    std::string relative;  // Its name, if it was named from the command's working directory.
    bool opened = false;   // For reading, or in vain. Otherwise it was only asked about.
    int listings = 0;
    bool asked_first = false;  // It was asked about before it was first listed.
    bool ran = false;          // As a program, a script or a shared library.
    bool written = false;
    bool written_first = false;  // Nothing was read from it before that.
    bool unsteady = false;       // It was not the same each time that it was opened.
    // Who looked. Shells and other interpreters run wrappers and hooks, and read no headers.
    bool by_shell = false;
    bool by_compiler = false;
  };

  // By absolute path, as the programs spelled it, less `.` steps.
  std::map<std::string, Access> files;
  // The arguments of every program, in the order in which they started.
  std::vector<std::vector<std::string>> commands;
  // The names that went through getenv().
  std::set<std::string> variables;
  // Why something may have gone unseen, such as "/usr/bin/cc is linked statically". Else empty.
  std::string gap;

  // For a compiler that runs in this process, just before it opens the path or asks about it.
  void add_read(const std::string& path, bool opens);
  // Gives what is at or below `from` the name that it has below `to`.
  void rename(const std::string& from, const std::string& to);
};

// As run_process(), and adds what the process did to `seen`. A library in LD_PRELOAD does the
// watching; it and its log are kept in a directory below `scratch` meanwhile. Trouble with those is
// a gap, and the process still runs. ccache is told to stand aside, since a hit would hide inputs.
// With `standbys`, the front ends that nvcc starts may be answered by standby compilers.
ProcessResult observe(Process process, const fs::path& scratch, Observation& seen,
                      const std::function<bool()>& cancelled, standby::Options* standbys = nullptr);

// The file of that library.
std::string_view observer_library();

}  // namespace stoker::action
