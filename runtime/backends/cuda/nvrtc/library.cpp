#include "runtime/backends/cuda/nvrtc/library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <tuple>

#include <stoker/error.hpp>

#include "base/fork.hpp"
#include "runtime/action/file_view.hpp"
#include "runtime/backends/cuda/nvrtc/file_calls.hpp"

namespace stoker::backends::cuda::nvrtc {

struct Library::Instance {
  fs::path file;
  Api api;
  Descriptor copy;  // Open for good, so that no later copy is loaded under the same name.
  int running = 0;
  bool is_locked_up = false;
  std::size_t wanted_heap = 0;
};

namespace {

using Instance = Library::Instance;

// Never destroyed, like the libraries that it stands for.
struct Loaded {
  std::list<Instance> instances;
  std::map<fs::path, action::Stamp> stamps;
  unsigned forks = 0;
  ForkHook hook{{.before = [this] { ++forks; },
                 .in_child =
                     [this] {
                       for (Instance& instance : instances) {
                         if (instance.running > 0) instance.is_locked_up = true;
                       }
                     }}};
};

std::mutex mutex;
Loaded* loaded = nullptr;

void* open_library(const fs::path& file) {
  void* handle = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw ToolchainError(fmt::format("cannot load NVRTC: {}", ::dlerror()));
  return handle;
}

// Kernels are stored under the hashes of the files, so those must be what the process runs.
void check_unchanged(const fs::path& file) {
  const action::Stamp now = action::stamp_of(file).value_or(action::Stamp());
  const action::Stamp& then = loaded->stamps.try_emplace(file, now).first->second;
  if (std::tie(now.inode, now.size, now.modified) !=
      std::tie(then.inode, then.size, then.modified)) {
    throw ToolchainError(fmt::format(
        "{} has changed since this process loaded it. Restart the process to compile with it",
        file.string()));
  }
}

void load_builtins(const Package& package) {
  open_library(package.builtins);
  const fs::path in_effect = loaded_library(package.builtins_name);
  std::error_code ignored;
  if (!fs::equivalent(in_effect, package.builtins, ignored)) {
    throw ToolchainError(fmt::format(
        "this process has just loaded {}, which NVRTC would use in place of {}. Try again",
        in_effect.string(), package.builtins.string()));
  }
}

Api read_api(void* handle, const fs::path& file) {
  const auto find = [&]<typename Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(::dlsym(handle, name));
    if (function == nullptr) {
      throw ToolchainError(
          fmt::format("{} has no {}; Stoker needs NVRTC 12.8 or later", file.string(), name));
    }
  };
  Api api{};
  Status (*version)(int*, int*) = nullptr;
  find(version, "nvrtcVersion");
  version(&api.major, &api.minor);
  find(api.error_text, "nvrtcGetErrorString");
  find(api.create, "nvrtcCreateProgram");
  find(api.destroy, "nvrtcDestroyProgram");
  find(api.add_name, "nvrtcAddNameExpression");
  find(api.set_flow_callback, "nvrtcSetFlowCallback");
  find(api.compile, "nvrtcCompileProgram");
  find(api.lowered_name, "nvrtcGetLoweredName");
  find(api.log_size, "nvrtcGetProgramLogSize");
  find(api.log, "nvrtcGetProgramLog");
  find(api.ptx_size, "nvrtcGetPTXSize");
  find(api.ptx, "nvrtcGetPTX");
  find(api.cubin_size, "nvrtcGetCUBINSize");
  find(api.cubin, "nvrtcGetCUBIN");
  find(api.pch_status, "nvrtcGetPCHCreateStatus");
  find(api.pch_heap_required, "nvrtcGetPCHHeapSizeRequired");
  find(api.set_pch_heap, "nvrtcSetPCHHeapSize");
  return api;
}

// The loader gives one instance for each file, so a second needs a file of its own.
Instance load(const Package& package, bool as_copy) {
  load_builtins(package);
  Instance instance;
  instance.file = package.library;
  fs::path file = package.library;
  if (as_copy) {
    instance.copy = Descriptor(::memfd_create("libnvrtc", MFD_CLOEXEC));
    file = fmt::format("/proc/self/fd/{}", instance.copy.get());
    std::error_code error;
    if (!fs::copy_file(package.library, file, fs::copy_options::overwrite_existing, error)) {
      throw ToolchainError(fmt::format("cannot load a second copy of {}: {}",
                                       package.library.string(), error.message()));
    }
  }
  void* handle = open_library(file);
  instance.api = read_api(handle, package.library);
  watch_file_calls(handle);
  return instance;
}

}  // namespace

Library::Library(const Package& package) {
  const Lock lock(mutex);
  if (loaded == nullptr) loaded = new Loaded;
  check_unchanged(package.library);
  check_unchanged(package.builtins);

  std::list<Instance>& instances = loaded->instances;  // The newest first.
  const auto found = std::ranges::find_if(instances, [&](const Instance& instance) {
    std::error_code ignored;
    return fs::equivalent(instance.file, package.library, ignored);
  });
  const bool is_known = found != instances.end();
  instance_ = is_known && !found->is_locked_up ? &*found
                                               : &instances.emplace_front(load(package, is_known));
  if (instance_->running++ == 0 && instance_->wanted_heap != 0) {
    instance_->api.set_pch_heap(std::exchange(instance_->wanted_heap, 0));
  }
  forks_before_ = loaded->forks;
}

Library::~Library() {
  const Lock lock(mutex);
  --instance_->running;
}

const Api& Library::api() const { return instance_->api; }

bool Library::saw_fork() const {
  const Lock lock(mutex);
  return loaded->forks != forks_before_;
}

void Library::abandon() {
  const Lock lock(mutex);
  instance_->is_locked_up = true;
}

void Library::want_heap(std::size_t bytes) {
  const Lock lock(mutex);
  instance_->wanted_heap = std::max(instance_->wanted_heap, bytes);
}

}  // namespace stoker::backends::cuda::nvrtc
