#include "tests/bench/peers/contenders.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <stdexcept>

#include "base/text.hpp"
#include "runtime/backends/cuda/ptx_cutter.hpp"

namespace stoker::bench {
namespace {

constexpr const char* kIdleDriver = "LD_LIBRARY_PATH=" STOKER_BINARY_DIR "/bench";

constexpr const char* kDeepJitRank = STOKER_BINARY_DIR "/bench/deepjit_rank";

class Nvcc final : public Contender {
 public:
  explicit Nvcc(const Suite& suite) : Contender("nvcc for each", suite) {}

  Cost build() override { return run_commands(nvcc_commands({}), cores()); }
};

// It caches only a command with -c, which nvcc ignores beside -cubin. In its depend mode, a miss
// costs it no preprocessing of its own.
class Ccache final : public Contender {
 public:
  explicit Ccache(const Suite& suite) : Contender("ccache", suite) {}

  Cost build() override {
    const Cost cost = run_commands(
        nvcc_commands(
            {"env", "CCACHE_DIR=" + cache().string(), "CCACHE_DEPEND=1", "CCACHE_INODECACHE=1",
             "CCACHE_TEMPDIR=" + (directory_ / "temporary").string(),
             "CCACHE_SLOPPINESS=include_file_mtime,include_file_ctime", "ccache"},
            {"-c", "-MD"}),
        cores());
    const fs::path log = directory_ / "statistics";
    time_command({"sh", "-c", R"(ccache --dir "$0" --print-stats >"$1")", cache(), log});
    if (contains(read_file(log), "\nlocal_storage_write\t0\n"))
      throw std::runtime_error("ccache kept nothing");
    return cost;
  }
};

// Its server does the work, so that runs as a child, whose time is then counted.
class Sccache final : public Contender {
 public:
  explicit Sccache(const Suite& suite) : Contender("sccache", suite) {}

  Cost build() override {
    const fs::path socket = directory_ / "socket";
    const Command environment = {"env", "SCCACHE_DIR=" + cache().string(),
                                 "SCCACHE_SERVER_UDS=" + socket.string()};
    fs::remove(socket);
    return run_with_server(
        joined({environment, {"SCCACHE_START_SERVER=1", "SCCACHE_NO_DAEMON=1", "sccache"}}), socket,
        [&] {
          run_commands(nvcc_commands(joined({environment, {"sccache"}})), cores());
          time_command(joined({environment, {"sccache", "--stop-server"}}));
        });
  }
};

class BareBatch final : public Contender {
 public:
  explicit BareBatch(const Suite& suite) : Contender("one bare batch", suite) {}

  Cost build() override {
    const Suite::Item& first = suite_.items.front();
    std::string text = first.source.text;
    std::vector<std::string> entries;
    for (const Suite::Item& item : suite_.items) {
      text += backends::cuda::slot_for(entries.size(), item.source.entry);
      entries.push_back(item.source.entry);
    }
    write_file(directory_ / "batch.cu", text);
    Cost cost = run_commands({joined({suite_.nvcc_command(first),
                                      {"--keep", "--keep-dir", directory_ / "", "-ptx",
                                       directory_ / "batch.cu", "-o", directory_ / "batch.ptx"}})});

    Command ptxas = {"ptxas", fmt::format("-arch={}", kTarget), "-m64"};
    constexpr std::string_view kForwarded = "--ptxas-options=";
    for (const std::string& flag : first.flags) {
      if (flag.starts_with(kForwarded)) ptxas.push_back(flag.substr(kForwarded.size()));
    }
    // The cutter has to see how the kernels declare their dynamic shared memory.
    const backends::cuda::DynamicSharedArrays arrays(read_file(directory_ / "batch.cpp1.ii"));
    std::vector<Command> commands;
    for (const auto& part :
         backends::cuda::cut(read_file(directory_ / "batch.ptx"), entries, arrays)) {
      const fs::path ptx = directory_ / fmt::format("{}.ptx", commands.size());
      write_file(ptx, part.code);
      commands.push_back(joined({ptxas, {ptx, "-o", output(commands.size())}}));
    }
    return cost += run_commands(commands, cores());
  }
};

}  // namespace

fs::path Contender::output(std::size_t index) const {
  return directory_ / fmt::format("{}.cubin", index);
}

std::vector<std::string> Contender::cubins() const {
  std::vector<std::string> cubins(suite_.items.size());
  for (std::size_t i = 0; i < cubins.size(); ++i) cubins[i] = read_file(output(i));
  return cubins;
}

std::uint64_t Contender::disk_bytes() const {
  std::uint64_t bytes = 0;
  if (!fs::exists(cache())) return 0;
  for (const auto& entry : fs::recursive_directory_iterator(cache())) {
    struct stat status{};
    if (::lstat(entry.path().c_str(), &status) == 0) bytes += 512 * status.st_blocks;
  }
  return bytes;
}

std::vector<Command> Contender::nvcc_commands(const Command& before, const Command& after) const {
  std::vector<Command> commands;
  commands.reserve(suite_.items.size());
  for (const Suite::Item& item : suite_.items) {
    commands.push_back(joined({before,
                               suite_.nvcc_command(item),
                               {"-cubin", item.file, "-o", output(commands.size())},
                               after}));
  }
  return commands;
}

Stoker::Stoker(const Suite& suite, const fs::path& store)
    : Embedded("Stoker", suite), store_(store.empty() ? cache() : store) {}

Cost Stoker::build() {
  return run_commands(
      {joined({{"env"}, suite_.settings(store_), {kStoker, "prewarm", suite_.plan}})});
}

std::vector<std::string> Stoker::cubins() const {
  Runtime runtime(Workload{.include_dirs = suite_.include_dirs}.options(store_));
  std::vector<std::string> cubins;
  for (const Suite::Item& item : suite_.items) {
    Binary binary = runtime.compile(item.directory, borrow(item.values));
    if (binary.was_compiled) throw std::runtime_error("Stoker left out " + binary.symbol);
    cubins.push_back(std::move(binary.bytes));
  }
  return cubins;
}

Command Stoker::rank() const {
  return joined({{"env", kIdleDriver},
                 suite_.settings(store_),
                 {STOKER_BINARY_DIR "/bench/stoker_rank", suite_.plan}});
}

DeepJit::DeepJit(const Suite& suite) : Embedded("DeepJIT", suite) {
  std::string list = join(suite.include_dirs, "\n") + '\0';
  for (std::size_t i = 0; i < suite.items.size(); ++i) {
    const Suite::Item& item = suite.items[i];
    // DeepJIT refuses source with an include in quotes.
    const std::string text = contains(item.text, "#include \"")
                                 ? fmt::format("#include <{}>\n", item.file.string())
                                 : item.text;
    list += text + '\0' + join(item.flags, "\n") + '\0' + output(i).string() + '\0';
  }
  write_file(directory_ / "list", list);
}

Command DeepJit::command(const std::string& mode) const {
  return {"env",        kIdleDriver, "DG_JIT_CACHE_DIR=" + cache().string(),
          kDeepJitRank, mode,        directory_ / "list"};
}

// One process compiles one kernel at a time, so each core gets its own.
Cost DeepJit::build() {
  std::vector<Command> shares(cores());
  for (int i = 0; i < cores(); ++i) {
    shares[i] = joined({command("compile"), {std::to_string(i), std::to_string(cores())}});
  }
  return run_commands(shares, cores());
}

void DeepJit::seed(const std::vector<std::string>& cubins) const {
  for (std::size_t i = 0; i < cubins.size(); ++i) write_file(output(i), cubins[i]);
  run_commands({command("seed")});
}

double DeepJit::nanoseconds_each_call() const {
  run_commands({command("call")});
  return std::stod(read_file(output(0)));
}

std::unique_ptr<Contender> make_nvcc(const Suite& suite) { return std::make_unique<Nvcc>(suite); }
std::unique_ptr<Contender> make_ccache(const Suite& suite) {
  return std::make_unique<Ccache>(suite);
}
std::unique_ptr<Contender> make_sccache(const Suite& suite) {
  return std::make_unique<Sccache>(suite);
}
std::unique_ptr<Contender> make_bare_batch(const Suite& suite) {
  return std::make_unique<BareBatch>(suite);
}

}  // namespace stoker::bench
