#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tests/bench/peers/suite.hpp"

namespace stoker::bench {

// One way to turn a suite into cubins, with a cache of its own that starts empty. Each runs one job
// for each core.
class Contender {
 public:
  Contender(std::string name, const Suite& suite) : name(std::move(name)), suite_(suite) {}
  virtual ~Contender() = default;

  virtual Cost build() = 0;
  // Of the last build, in the suite's order.
  virtual std::vector<std::string> cubins() const;
  // The blocks that the cache takes on the disk.
  std::uint64_t disk_bytes() const;

  const std::string name;

 protected:
  fs::path cache() const { return directory_ / "cache"; }
  fs::path output(std::size_t index) const;
  // One for each item: `before`, nvcc's command for a cubin, then `after`.
  std::vector<Command> nvcc_commands(const Command& before, const Command& after = {}) const;

  const Suite& suite_;
  const TempDirectory directory_;
};

// A contender that an engine embeds, here with the idle driver.
class Embedded : public Contender {
 public:
  using Contender::Contender;

  // A process that finds or compiles every kernel, and loads it.
  virtual Command rank() const = 0;
};

class Stoker final : public Embedded {
 public:
  // Without a `store`, it has a new one.
  explicit Stoker(const Suite& suite, const fs::path& store = {});

  Cost build() override;
  std::vector<std::string> cubins() const override;
  Command rank() const override;

 private:
  fs::path store_;
};

class DeepJit final : public Embedded {
 public:
  explicit DeepJit(const Suite& suite);

  Cost build() override;
  Command rank() const override { return command("load"); }
  // Fills the cache without compiling.
  void seed(const std::vector<std::string>& cubins) const;
  double nanoseconds_each_call() const;

 private:
  Command command(const std::string& mode) const;
};

std::unique_ptr<Contender> make_nvcc(const Suite& suite);
std::unique_ptr<Contender> make_ccache(const Suite& suite);
std::unique_ptr<Contender> make_sccache(const Suite& suite);
// The least that batching can cost: one `nvcc -ptx` for a suite of one template, and ptxas for each
// kernel. The cutting between them is not counted.
std::unique_ptr<Contender> make_bare_batch(const Suite& suite);

}  // namespace stoker::bench
