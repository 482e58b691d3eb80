#include <fmt/core.h>

#include <algorithm>

#include "tools/check/signature_rules.hpp"

namespace stoker::check {
namespace {

using Size = KernelOutline::Size;
using Extent = std::array<std::int64_t, 3>;

constexpr Extent kMaxGrid = {0x7fffffff, 65535, 65535};
constexpr Extent kMaxBlock = {1024, 1024, 64};
constexpr Extent kSingle = {1, 1, 1};
constexpr std::int64_t kMaxThreads = 1024;
constexpr std::int64_t kPortableCluster = 8;
constexpr std::int64_t kMaxCluster = 16;
constexpr std::int64_t kFirstArchWithClusters = 90;
constexpr std::uint64_t kMaxStaticShared = 48 * 1024;

std::string text_of(const Extent& extent) {
  return fmt::format("({}, {}, {})", extent[0], extent[1], extent[2]);
}

bool varies(const std::array<Size, 3>& sizes) {
  return std::ranges::any_of(sizes, [](const Size& size) { return size.varies || !size.value; });
}

// An axis that is not known counts as 1, which passes every limit.
Extent extent_of(const std::array<Size, 3>& sizes) {
  return {sizes[0].value.value_or(1), sizes[1].value.value_or(1), sizes[2].value.value_or(1)};
}

class LaunchRules {
 public:
  LaunchRules(const KernelOutline& kernel, const Manifest& manifest, const Signature& signature,
              Findings& findings)
      : kernel_(kernel), manifest_(manifest), signature_(signature), findings_(findings) {
    if (!kernel.launches.empty()) return;
    findings.skip(Rule::launch, signature.place,
                  "there is no launch shape to compare the kernel with");
  }

  void check_cuda() {
    const std::uint64_t fixed = static_bytes(signature_.shared);
    if (fixed > kMaxStaticShared) {
      std::vector<Note> notes = shared_notes();
      const Place last = notes.back().place;
      findings_.error(
          Rule::launch, last,
          fmt::format("the static shared memory of {} bytes is {} over the limit of {}; use "
                      "extern __shared__ and \"smem\"",
                      with_commas(fixed), with_commas(fixed - kMaxStaticShared),
                      with_commas(kMaxStaticShared)),
          notes.size() > 1 ? notes : std::vector<Note>());
    }
    for (const KernelOutline::Launch& launch : kernel_.launches) {
      fits("grid", extent_of(launch.grid), 0, kMaxGrid);
      check_block(launch);
      check_cluster(launch);
      check_shared(launch.shared_bytes, fixed);
    }
  }

  void check_ascend(const DataFlow& flow) {
    const ascend::Chip& chip =
        *ascend::find_chip(static_cast<int>(kernel_.facts.at("target.arch")));
    const bool is_mix = flow.cube_cores > 0 && flow.vector_cores > 0;
    for (const KernelOutline::Launch& launch : kernel_.launches) {
      const std::int64_t blocks = launch.grid[0].value.value_or(1);
      if (is_mix && blocks > chip.cube_cores) {
        error(
            "blocks",
            fmt::format("a mix kernel has at most {} blocks on {}, one for each cube core, not {}",
                        chip.cube_cores, chip.target, blocks));
      } else if (blocks < 0 || blocks > ascend::kMaxBlocks) {
        error("blocks",
              fmt::format("a launch has at most {} blocks, not {}", ascend::kMaxBlocks, blocks));
      }
      const std::int64_t bytes = launch.shared_bytes.value.value_or(0);
      const std::uint64_t most = flow.arch != 0 && flow.vector_cores == 0 ? 0 : chip.dynamic_ub;
      const auto limit =
          static_cast<std::int64_t>(most - std::min(most, static_bytes(signature_.shared)));
      if (bytes > limit) {
        error("ubuf",
              fmt::format(
                  "{} bytes of dynamic UB are more than the {} that {} allows for this kernel",
                  with_commas(bytes), with_commas(limit), chip.target));
      }
      note_varying("ubuf", launch.shared_bytes.varies || !launch.shared_bytes.value);
      check_unsized("ubuf", "dynamic UB");
    }
  }

 private:
  void error(const char* key, std::string message, std::vector<Note> notes = {}) {
    findings_.error(Rule::launch, manifest_.field(key), std::move(message), std::move(notes));
  }

  void note_varying(const char* key, bool does_vary) {
    if (!does_vary) return;
    findings_.skip(
        Rule::launch, manifest_.field(key),
        fmt::format("\"{}\" depends on dims or scalars, and other values of them may not fit",
                    key));
  }

  std::vector<Note> kernel_note() const {
    return {{signature_.place, "the kernel is declared here"}};
  }

  std::vector<Note> shared_notes() const {
    std::vector<Note> notes;
    for (const SharedArray& array : signature_.shared) {
      if (array.bytes != 0)
        notes.push_back(
            {array.place, fmt::format("{} takes {} bytes", array.name, with_commas(array.bytes))});
    }
    return notes;
  }

  bool fits(const char* key, const Extent& extent, std::int64_t least, const Extent& most) {
    for (std::size_t axis = 0; axis < extent.size(); ++axis) {
      if (extent[axis] >= least && extent[axis] <= most[axis]) continue;
      error(key, fmt::format("the {} {} is not within {} to {}", key, text_of(extent),
                             text_of({least, least, least}), text_of(most)));
      return false;
    }
    return true;
  }

  void check_block(const KernelOutline::Launch& launch) {
    const Extent block = extent_of(launch.block);
    const bool is_empty = std::ranges::count(extent_of(launch.grid), 0) > 0;
    if (!fits("block", block, is_empty ? 0 : 1, kMaxBlock)) return;
    const std::int64_t threads = block[0] * block[1] * block[2];
    // A kernel with __block_size__ may be launched with a block of one thread, which stands for it.
    const Extent fixed = {signature_.block[0], signature_.block[1], signature_.block[2]};
    if (fixed[0] != 0 && block != fixed && block != kSingle) {
      error("block",
            fmt::format("the block {} differs from the kernel's __block_size__ {}", text_of(block),
                        text_of(fixed)),
            kernel_note());
    } else if (signature_.max_threads != 0 && threads > signature_.max_threads) {
      error("block",
            fmt::format("a block of {} threads is more than the {} that __launch_bounds__ allows",
                        threads, signature_.max_threads),
            kernel_note());
    } else if (threads > kMaxThreads) {
      error("block", fmt::format("a block of {} threads is more than the {} that a device allows",
                                 threads, kMaxThreads));
    }
    note_varying("block", varies(launch.block));
  }

  void check_cluster(const KernelOutline::Launch& launch) {
    const Extent asked = extent_of(launch.cluster);
    const bool is_fixed = signature_.cluster[0] != 0;
    const Extent cluster =
        is_fixed ? Extent{signature_.cluster[0], signature_.cluster[1], signature_.cluster[2]}
                 : asked;
    if (asked != kSingle && asked != cluster) {
      return error("cluster",
                   fmt::format("the cluster {} differs from the kernel's {} {}", text_of(asked),
                               signature_.block[0] != 0 ? "__block_size__" : "__cluster_dims__",
                               text_of(cluster)),
                   kernel_note());
    }
    note_varying("cluster", varies(launch.cluster));
    if (cluster == kSingle) return;
    if (kernel_.facts.at("target.arch") < kFirstArchWithClusters)
      return error("cluster",
                   fmt::format("{} has no clusters; they need sm_90 or later", kernel_.target));
    if (!fits("cluster", cluster, 1, {kMaxCluster, kMaxCluster, kMaxCluster})) return;

    const std::int64_t blocks = cluster[0] * cluster[1] * cluster[2];
    if (signature_.max_cluster_blocks != 0 && blocks > signature_.max_cluster_blocks) {
      error("cluster",
            fmt::format("a cluster of {} blocks is more than the {} that __launch_bounds__ allows",
                        blocks, signature_.max_cluster_blocks),
            kernel_note());
    } else if (blocks > kMaxCluster) {
      error("cluster",
            fmt::format("a cluster of {} blocks is more than the {} that a device allows", blocks,
                        kMaxCluster));
    } else if (blocks > kPortableCluster) {
      findings_.warn(
          Rule::launch, manifest_.field("cluster"),
          fmt::format("a cluster of {} blocks is more than the {} that every device allows", blocks,
                      kPortableCluster));
    }
    if (signature_.block[0] != 0) return;  // Its grid counts clusters.
    for (std::size_t axis = 0; axis < cluster.size(); ++axis) {
      if (cluster[axis] == 1) continue;
      if (launch.grid[axis].value.value_or(0) % cluster[axis] != 0) {
        error("grid", fmt::format("the cluster {} does not divide the grid {}", text_of(cluster),
                                  text_of(extent_of(launch.grid))));
      }
      note_varying("grid", launch.grid[axis].varies || !launch.grid[axis].value);
    }
  }

  void check_shared(const Size& dynamic, std::uint64_t fixed) {
    const std::int64_t limit = kernel_.facts.at("target.max_shared_bytes");
    const std::int64_t bytes = dynamic.value.value_or(0);
    if (bytes < 0)
      return error("smem", fmt::format("\"smem\" is {}, but a size cannot be negative", bytes));
    if (bytes > 0 && bytes > limit - static_cast<std::int64_t>(fixed)) {
      error("smem",
            fmt::format("shared memory overflows by {} bytes: a block takes {} dynamic and {} "
                        "static, and {} has {}",
                        with_commas(bytes + fixed - limit), with_commas(bytes), with_commas(fixed),
                        kernel_.target, with_commas(limit)),
            shared_notes());
    }
    note_varying("smem", dynamic.varies || !dynamic.value);
    check_unsized("smem", "dynamic shared memory");
  }

  void check_unsized(const char* key, const char* noun) {
    const auto unsized = std::ranges::find(signature_.shared, 0, &SharedArray::bytes);
    // With several passes, one of them may not need the memory.
    const auto gives_some = [](const KernelOutline::Launch& launch) {
      return launch.shared_bytes.varies || launch.shared_bytes.value != 0;
    };
    if (unsized == signature_.shared.end() || std::ranges::any_of(kernel_.launches, gives_some))
      return;
    findings_.error(Rule::launch, unsized->place,
                    fmt::format("'{}' is {}, and the launch gives it none", unsized->name, noun),
                    {{manifest_.field(key), fmt::format("give its size as \"{}\" here", key)}});
  }

  const KernelOutline& kernel_;
  const Manifest& manifest_;
  const Signature& signature_;
  Findings& findings_;
};

}  // namespace

void check_cuda_launch(const KernelOutline& kernel, const Manifest& manifest,
                       const Signature& signature, Findings& findings) {
  LaunchRules(kernel, manifest, signature, findings).check_cuda();
}

void check_ascend_launch(const KernelOutline& kernel, const Manifest& manifest,
                         const Signature& signature, const DataFlow& flow, Findings& findings) {
  LaunchRules(kernel, manifest, signature, findings).check_ascend(flow);
}

}  // namespace stoker::check
