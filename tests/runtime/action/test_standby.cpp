// Standbys of the real preprocessor, which starts in milliseconds. tests/tools/test_standby.py has
// those of nvcc's own front ends.

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <set>

#include "base/fork.hpp"
#include "base/text.hpp"
#include "runtime/action/cache_config.hpp"
#include "runtime/action/observer.hpp"
#include "runtime/action/standby/connection.hpp"
#include "runtime/action/standby/options.hpp"
#include "tests/support/check.hpp"
#include "tests/support/forked.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/wait.hpp"

using namespace stoker;
using namespace stoker::action;
using namespace stoker::test;

namespace {

std::string text_or_nothing(const fs::path& file) {
  try {
    return read_file(file);
  } catch (const InputError&) {
    return {};
  }
}

// A process that has ended has no command line, even if nobody has reaped it.
bool is_alive(pid_t process) {
  return !text_or_nothing(fmt::format("/proc/{}/cmdline", process)).empty();
}

class Standbys : public Sandbox {
 public:
  Standbys() {
    settings["STANDBY_TIME"] = "600";
    write("include/lib.h", "#define VALUE 1\n");
    fs::create_directories(*this / "cache");
  }

  // Returns the preprocessed text of a source that includes `head` and then `tail`.
  std::string run(const std::string& tail) {
    const fs::path work = *this / fmt::format("work{}", ++runs_);
    write_file(work / "main.cc", "#include \"own/head.h\"\n#include \"own/tail.h\"\n");
    write_file(work / "own/head.h", head);
    write_file(work / "own/tail.h", tail);
    const Settings current(options());
    const Log quiet([](LogLevel, std::string_view) {}, false);
    cache::Cache store(cache_config(current, quiet));
    said.clear();
    standby::Options standbys{current,
                              store,
                              [&](const std::string& text) { said += text; },
                              {"main.cc", "own", "own/tail.h"},
                              expects_more};
    Process process{
        {program, "-E", "-I", *this / "early", "-I", *this / "include", "main.cc", "-o", "main.ii"},
        {"PATH=/usr/bin:/bin"},
        work,
        std::chrono::seconds(600)};
    process.environment.insert(process.environment.end(), variables.begin(), variables.end());
    seen = {};
    result = observe(process, *this / "tmp", seen, [&] { return cancelled.load(); }, &standbys);
    CHECK(seen.gap == "");
    return text_or_nothing(work / "main.ii");
  }
  bool was_answered() const { return said == "a standby ran cc1plus"; }

  // This sandbox's standbys and their forks. Only a standby leads a session.
  std::vector<pid_t> processes(bool forks = false) const {
    std::vector<pid_t> found;
    const std::string mark = fmt::format("{}={}", preload::kOrdersVariable, (*this / "").string());
    for (const auto& item : fs::directory_iterator("/proc")) {
      const auto id =
          static_cast<pid_t>(parse_integer(item.path().filename().native()).value_or(0));
      const std::string environment = id == 0 ? "" : text_or_nothing(item.path() / "environ");
      if (contains(environment, mark) && !contains(environment, "/check-") &&
          (::getsid(id) != id) == forks)
        found.push_back(id);
    }
    return found;
  }
  pid_t only_standby() const {
    const std::vector<pid_t> found = processes();
    REQUIRE(found.size() == 1);
    return found.front();
  }
  std::string address_of(pid_t process) const {
    const std::string sockets = read_file("/proc/net/unix");
    for (const std::string_view line : split(sockets, '\n')) {
      if (!contains(line, "@stoker-standby-")) continue;
      std::string address(line.substr(line.find('@') + 1));
      const auto connection = standby::Connection::to(address);
      if (connection && connection->process() == process) return address;
    }
    FAIL("the standby does not listen");
    return {};
  }

  // Starts a run whose fork blocks in the header gate.h. Returns once it does.
  std::future<std::string> start_blocked() {
    const fs::path gate = *this / "include/gate.h";
    REQUIRE(::mkfifo(gate.c_str(), 0600) == 0);
    auto text = std::async(std::launch::async, [&] { return run("#include <gate.h>\n"); });
    wait_until("the fork", [&] {
      gate_ = Descriptor(::open(gate.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
      return static_cast<bool>(gate_);
    });
    fs::remove(gate);
    write("include/gate.h", "int past_the_gate = VALUE;\n");
    return text;
  }

  std::string program = "/usr/bin/g++";
  std::string head = "#include <lib.h>\n";
  std::vector<std::string> variables;
  bool expects_more = true;
  std::atomic<bool> cancelled = false;
  std::string said;
  Observation seen;
  ProcessResult result;

 private:
  int runs_ = 0;
  Descriptor gate_;
};

}  // namespace

TEST_CASE_FIXTURE(Standbys, "a fork writes and prints what the plain program does") {
  write("include/later.h", "int later = __COUNTER__;\n");
  head += "#if __has_include(<later.h>)\n#warning early\nint first = __COUNTER__;\n#endif\n";
  const std::string tail = "#include <later.h>\n#warning late\nint x = VALUE;\n";
  settings["STANDBY_TIME"] = "0";
  const std::string expected = run(tail);
  const std::string messages = result.output;
  CHECK(said == "");
  settings["STANDBY_TIME"] = "600";
  for (int round = 0; round < 3; ++round) {
    CHECK(run(tail) == expected);
    CHECK(result.output == messages);
    CHECK(was_answered());
    // What the standby read for an earlier compile is an input of this one.
    CHECK(seen.files[*this / "include/lib.h"].opened);
    CHECK(seen.files[*this / "include/later.h"].opened);
  }
  CHECK(contains(expected, "int later = 1;"));
  only_standby();
}

TEST_CASE_FIXTURE(Standbys, "a lone compile starts no standby, and the second one does") {
  expects_more = false;
  run("a");
  CHECK(processes().empty());
  run("b");
  CHECK(was_answered());
}

TEST_CASE_FIXTURE(Standbys, "a standby does not outlive a change to what it read or looked for") {
  fs::create_directory(*this / "early");
  int version = 1;
  for (const char* header : {"include/lib.h", "early/lib.h"}) {
    run("VALUE");
    REQUIRE(was_answered());
    const pid_t old = only_standby();
    write(header, fmt::format("#define VALUE {}00\n", ++version));
    CHECK(contains(run("VALUE"), fmt::format("\n{}00\n", version)));
    CHECK(contains(said, "a file has changed"));
    wait_until("its end", [&] { return !is_alive(old); });
  }
}

TEST_CASE_FIXTURE(Standbys, "a link that leads to another include directory is a change") {
  fs::create_directory_symlink("include", *this / "early");
  write("elsewhere/lib.h", "#define VALUE 55\n");
  write("include/second.h", "");
  head = "";
  run("");
  REQUIRE(was_answered());
  fs::remove(*this / "early");
  fs::create_directory_symlink("elsewhere", *this / "early");
  CHECK(contains(run("#include <lib.h>\n#include <second.h>\nVALUE"), "55"));
  CHECK(contains(said, "a file has changed"));
}

TEST_CASE_FIXTURE(Standbys, "other text before the pause, or another variable, is not served") {
  run("VALUE");
  head = "#define VALUE 77\n";
  CHECK(contains(run("VALUE"), "\n77\n"));
  variables = {"RANK=3"};
  run("VALUE");
  CHECK(was_answered());

  head = "#if __has_include(<extra.h>)\nfound\n#endif\n";
  write("more/extra.h", "");
  CHECK_FALSE(contains(run(""), "found"));
  variables = {"CPATH=" + (*this / "more").string()};
  CHECK(contains(run(""), "found"));
  CHECK(contains(said, "CPATH"));
}

TEST_CASE_FIXTURE(Standbys, "an error is the plain program's own") {
  run("#error wrong\n");
  CHECK_FALSE(result.succeeded);
  CHECK(count_of(result.output, "error: #error wrong") == 1);
  run("right");
  CHECK(was_answered());
}

TEST_CASE_FIXTURE(Standbys, "a program whose forks differ from it fails the check") {
  write("fake.c", R"(
    #include <fcntl.h>
    #include <stdio.h>
    #include <string.h>
    #include <unistd.h>
    int main(int count, char** words) {
      if (strcmp(words[count - 2], "-o") == 0) freopen(words[count - 1], "w", stdout);
      const int before = getpid();
      open("own/tail.h", O_RDONLY);
      puts(getpid() == before ? "same process" : "forked");
    })");
  program = *this / "cc1plus";
  REQUIRE(run_process({{"/usr/bin/gcc", "fake.c", "-o", program},
                       {"PATH=/usr/bin:/bin"},
                       *this / "",
                       std::chrono::seconds(600)},
                      [] { return false; })
              .succeeded);
  CHECK(run("") == "same process\n");
  CHECK(contains(said, "differ in main.ii"));
  wait_until("its end", [&] { return processes().empty(); });
  // It is not tried again for each compile.
  CHECK(run("") == "same process\n");
  CHECK(said == "");
}

TEST_CASE_FIXTURE(Standbys, "a compile survives the death of its standby or fork") {
  auto text = start_blocked();
  const pid_t fork = processes(true).at(0);
  SUBCASE("the standby is killed") { ::kill(only_standby(), SIGKILL); }
  SUBCASE("the standby is stopped") { ::kill(only_standby(), SIGSTOP); }
  SUBCASE("the fork is killed") { ::kill(fork, SIGKILL); }
  CHECK(contains(text.get(), "past_the_gate = 1"));
  CHECK_FALSE(was_answered());
  wait_until("the fork's end", [&] { return !is_alive(fork); });
  run("again");
  CHECK(was_answered());
}

TEST_CASE_FIXTURE(Standbys, "cancelling a compile kills its fork, and spares the standby") {
  auto text = start_blocked();
  const pid_t fork = processes(true).at(0);
  cancelled = true;
  CHECK_THROWS_AS(text.get(), Cancelled);
  wait_until("the fork's end", [&] { return !is_alive(fork); });
  only_standby();
}

TEST_CASE_FIXTURE(Standbys, "a standby holds nothing of its caller's, and leaves") {
  SUBCASE("when its store is removed") {
    run("");
    const fs::path about = fmt::format("/proc/{}", only_standby());
    CHECK(fs::read_symlink(about / "cwd") == "/");
    for (const auto& item : fs::directory_iterator(about / "fd")) {
      std::error_code closed;
      const std::string target = fs::read_symlink(item, closed);
      CAPTURE(target);
      CHECK((closed || target == "/" || target == "/dev/null" || target.starts_with("/memfd:") ||
             target.starts_with("socket:") || target.starts_with("pipe:")));
      CHECK_FALSE(
          (target.starts_with("pipe:") && parse_integer(item.path().filename().native()) < 3));
    }
    fs::remove_all(*this / "cache");
  }
  SUBCASE("when it is idle") {
    settings["STANDBY_TIME"] = "1";
    run("");
    CHECK(said != "");
  }
  wait_until("its end", [&] { return processes().empty(); });
}

TEST_CASE_FIXTURE(Standbys, "past the memory budget, the standby that was used longest ago goes") {
  std::vector<pid_t> started;
  for (const char* text : {"first\n", "second\n", "third\n"}) {
    head = text;
    run("");
    for (const pid_t process : processes()) {
      if (std::ranges::count(started, process) == 0) started.push_back(process);
    }
  }
  REQUIRE(started.size() == 3);
  head = "first\n";
  run("");
  std::uint64_t budget = 0;
  for (const pid_t process : {started[0], started[2]}) {
    const std::string status = read_file(fmt::format("/proc/{}/status", process));
    budget += std::stoull(status.substr(status.find("RssAnon:") + 8)) * 1024 * 5 / 4;
  }
  const std::string address = address_of(started[0]);
  const std::string family = address.substr(0, address.rfind('-'));
  CHECK(standby::keep_within(budget, family, started[2]));
  wait_until("its end", [&] { return !is_alive(started[1]); });
  CHECK(processes().size() == 2);
  CHECK_FALSE(standby::keep_within(1, family, started[2]));
  wait_until("their end", [&] { return processes().empty(); });
}

TEST_CASE_FIXTURE(Standbys, "a standby survives bad messages, and does not answer another user") {
  run("");
  const pid_t process = only_standby();
  const preload::Address address(address_of(process).c_str());
  const auto reply_to = [&](std::string_view message) {
    const Descriptor socket(::socket(AF_UNIX, SOCK_SEQPACKET, 0));
    REQUIRE(::connect(socket.get(), address.get(), address.size) == 0);
    ::send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL);
    preload::Answer answer{};
    return ::recv(socket.get(), &answer, sizeof(answer), 0) > 0 ? std::optional(answer.status)
                                                                : std::nullopt;
  };
  CHECK(reply_to("?") == 0);
  CHECK(reply_to("nonsense") == std::nullopt);
  CHECK(reply_to("r" + write("request", std::string_view("too\0few\0", 8))) > 0);
  CHECK(reply_to("r" + std::string(10000, 'a')) > 0);
  run("");
  CHECK(was_answered());
  CHECK(only_standby() == process);

  if (::geteuid() != 0) SKIP("only root can act as another user");
  CHECK(Forked([&] {
          REQUIRE(::setuid(65534) == 0);
          CHECK(reply_to("?") == std::nullopt);
        }).passed());
}

TEST_CASE("prefixes end with headers, and do not depend on the source's name") {
  const std::string filler(300 << 10, ' ');
  const auto text = [&](const std::string& name, const std::string& between) {
    return fmt::format(
        "# 1 \"{0}\"\n# 1 \"a.h\" 1\na{1}\n# 2 \"{0}\" 2\n{2}\n# 1 \"b.h\" 1\nb{1}\n# 4 \"{0}\" "
        "2\nc\n",
        name, filler, between);
  };
  const auto ours = standby::prefixes_of(text("x.cu", ""), "x.cu");
  const auto theirs = standby::prefixes_of(text("/other/y.cu", ""), "/other/y.cu");
  REQUIRE(ours.size() == 2);
  REQUIRE(theirs.size() == 2);
  CHECK(ours[1].digest == theirs[1].digest);
  CHECK(text("x.cu", "").substr(ours[1].size) == "# 4 \"x.cu\" 2\nc\n");
  CHECK(standby::with_source_renamed(text("x.cu", ""), "x.cu", "z") == text("z", ""));
  CHECK(standby::prefixes_of(text("x.cu", " "), "x.cu")[1].digest != ours[1].digest);
  CHECK(standby::prefixes_of(text("x.cu", "int own;"), "x.cu").size() == 1);
}
