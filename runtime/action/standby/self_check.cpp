#include "runtime/action/standby/self_check.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace stoker::action::standby {
namespace {

// It has what depends on file names: internal linkage, line numbers and warnings, both before and
// after the pause. It includes nothing, so it compiles in a few milliseconds.
constexpr std::string_view kHead = R"(# 1 "{0}"
# 1 "check.h" 1
namespace {{ __attribute__((device)) int counter; }}
static __attribute__((device)) int never_called() {{ int early; return 0; }}
template <class T> __attribute__((device)) T next(T x) {{ T late; return late + x + counter++; }}
)";
constexpr std::string_view kTail = R"(# 2 "{0}" 2
namespace {{ __attribute__((global)) void hidden(int* p) {{ int unused; *p = next(*p); }} }}
void* address() {{ return (void*)&hidden; }}
)";

struct Trial {
  Call call;
  SourceLayout layout;
  TextValues files;
  std::size_t prefix_size = 0;
};

Trial preprocessor_trial(Call call) {
  call.command = {call.command[0], "-E", "-quiet", "main.cc", "-o", "main.ii"};
  return {std::move(call),
          {"main.cc", "own", "own/tail.h"},
          {{"main.cc", "#include \"own/head.h\"\n#include \"own/tail.h\"\n"},
           {"own/head.h",
            "#pragma once\n#if __has_include(\"late.h\")\n#define NEXT(x) x + __COUNTER__\n#endif\n"
            "#warning early\nint a = NEXT(1);\n"},
           {"own/late.h", "int b = NEXT(2);\n"},
           {"own/tail.h", "#include \"head.h\"\n#include \"late.h\"\nauto c = __FILE__;\n"}}};
}

Trial parser_trial(Call call) {
  const std::string source = call.value_of("--orig_src_file_name");
  const std::string head = fmt::format(kHead, source);
  std::erase(call.command, "--promote_warnings");
  TextValues files;
  for (const std::size_t i : file_arguments(call.command)) {
    std::string& word = call.command[i];
    const std::string name = fs::path(word).filename();
    word = word.starts_with('/') ? call.directory + "/" + name : name;
    if (name.ends_with(".ii")) files.emplace_back(name, head + fmt::format(kTail, source));
    // cicc reads the one that cudafe++ has written, if it is not told to make its own.
    if (call.command[i - 1] == "--module_id_file_name")
      files.emplace_back(name, "_00000000_8_check_cu_address");
  }
  return {std::move(call), {}, std::move(files), head.size()};
}

void set_up(const Trial& trial) {
  fs::remove_all(trial.call.directory);
  for (const auto& [name, text] : trial.files)
    write_file(fs::path(trial.call.directory) / name, text);
}

TextMap files_in(const fs::path& directory) {
  TextMap files;
  for (const auto& item : fs::directory_iterator(directory)) {
    if (item.is_regular_file()) files[item.path().filename()] = read_file(item.path());
  }
  return files;
}

}  // namespace

void check_against_plain_run(const Call& call, const std::string& address, const Site& site) {
  const TempDirectory scratch(site.scratch, "check-");
  Site own = site;
  own.scratch = scratch.path();
  Call moved = call;
  moved.directory = scratch / "work";
  const Trial trial =
      (call.is_preprocessor() ? preprocessor_trial : parser_trial)(std::move(moved));

  set_up(trial);
  const ProcessResult plain = run_process(trial.call.as_process(site.time_limit), site.cancelled);
  if (!plain.succeeded) throw LastingDoubt("it cannot compile the standby's check");
  TextMap expected = files_in(trial.call.directory);
  expected["its messages"] = plain.errors;

  set_up(trial);
  const std::optional<Work> work = Work::of(trial.call, trial.layout);
  if (!work) throw LastingDoubt("its arguments are not those of a known front end");
  const Prefix prefix{.size = trial.prefix_size};
  Connection standby = Connection::to_new(address, *work, prefix, own);
  standby.wait_until_ready(own);
  if (std::optional<Connection> other = Connection::to(address)) other->dismiss();
  standby.run(*work, prefix, scratch / "errors", "/dev/null", own);
  TextMap found = files_in(trial.call.directory);
  found["its messages"] = read_file(scratch / "errors");

  const auto [differs, other] = std::ranges::mismatch(expected, found);
  if (differs != expected.end() || other != found.end()) {
    throw LastingDoubt(fmt::format("a standby and a plain run differ in {}",
                                   (differs != expected.end() ? differs : other)->first));
  }
}

}  // namespace stoker::action::standby
