#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/argument.hpp>
#include <stoker/counters.hpp>
#include <stoker/device.hpp>
#include <stoker/future.hpp>
#include <stoker/kernel.hpp>
#include <stoker/outline.hpp>
#include <stoker/plan.hpp>
#include <stoker/reports.hpp>
#include <stoker/source.hpp>
#include <stoker/store.hpp>
#include <stoker/template_info.hpp>
#include <stoker/tuning.hpp>
#include <stoker/value.hpp>

namespace stoker {

enum class LogLevel { debug, info, warning };

using TextMap = std::map<std::string, std::string, std::less<>>;

struct RuntimeOptions {
  // With "DG", DG_JIT_X is read before STOKER_JIT_X and DJ_JIT_X.
  std::string prefix;
  // Settings by their bare names, such as "CACHE_DIR". These override the environment.
  TextMap settings;
  // Settings that apply only where the environment has none.
  TextMap defaults;
  // Searched after a kernel's own include directories, and before INCLUDE_PATH.
  std::vector<std::string> include_dirs;
  // Read in place of the process's environment.
  std::optional<TextMap> environment;
  // May be called from any thread. Without it, messages go to stderr.
  std::function<void(LogLevel, std::string_view)> log;
  // These two apply to every kernel whose Source leaves them empty.
  std::string signature;
  std::string post_hook;
  // Wraps each part of a call that may wait for a compiler or another process, so that an
  // interpreter can let go of its lock and watch for signals. It must run `work` once, on any
  // thread, and return after that. `work` never throws. If its token is stopped, the call throws
  // Cancelled.
  std::function<void(const std::function<void(std::stop_token)>& work)> around_wait;
};

struct PrewarmOptions {
  // These replace the plan's own. If both are empty, the Runtime's target is used.
  std::vector<std::string> targets;
  // Called from any thread, one call at a time.
  std::function<void(const PrewarmProgress&)> progress;
  // Compile nothing, and list what the store lacks in the report's `missing`.
  bool check = false;
};

struct PreloadOptions {
  std::vector<int> devices;
  std::function<void(const PrewarmProgress&)> progress;
};

// Finds, compiles, stores and loads kernels. Every call is thread-safe.
//
// Making one reads the settings and nothing else. A driver is opened only by a call that needs a
// device, or that needs a target when neither the call nor TARGET names one.
class Runtime {
 public:
  explicit Runtime(const RuntimeOptions& options = {});
  Runtime(Runtime&&) noexcept;
  Runtime& operator=(Runtime&&) noexcept;
  ~Runtime();  // Stops the compiles that are in flight.

  // A template's kernel on the calling thread's current device. `template_name` is a built-in, a
  // directory, or a name in TEMPLATE_PATH. A miss follows the miss policy. Once the kernel is
  // loaded, the call takes no lock, allocates nothing and reads no text.
  Kernel kernel(Name template_name, Values values, const LookupOptions& options = {});
  // A kernel from text. `kernel_name` picks among several in a source without an entry. Each call
  // hashes the source, so keep the Kernel.
  Kernel kernel(const Source& source, std::string_view kernel_name = {},
                const LookupOptions& options = {});
  // Finds the kernel that fits the arguments, and launches it.
  void call(Name template_name, List<Argument> arguments, const CallOptions& options = {});
  // The minimum size of each workspace of that call. Pass `Tensor()` for each among `arguments`.
  std::vector<std::size_t> workspace_bytes(Name template_name, List<Argument> arguments,
                                           Values values = {});

  // The same in the background, whatever the miss policy. Requests that arrive together share a
  // batch. Wrong values throw at once.
  KernelFuture request(Name template_name, Values values);
  KernelFuture request(const Source& source, std::string_view kernel_name = {});
  // Compiles what the store lacks, and loads all of the plan onto every device, or onto `devices`.
  // Each device's own target and facts replace the plan's. Call it before graph capture.
  PrewarmReport preload(const Plan& plan, const PreloadOptions& options = {});
  // Ends the warm-up: `policy` replaces ON_MISS, and `hook` is called for every later miss, on any
  // thread. It may be called again.
  void seal(OnMiss policy = OnMiss::error, std::function<void(const Miss&)> hook = {});
  // Opens the driver and asks the compiler for its version. It compiles nothing and does not throw.
  Fit probe();

  int device_count();
  Device device(int ordinal);
  Device current_device();
  // TARGET, else the current device's. With no device, "host".
  std::string target();

  // These need no device if they are given a target. Facts such as "device.sm_count" are then
  // passed among the values. Of a template's steps they return the first, or the one that the value
  // "step" names; compile() and why() cover the others too.
  Source render(Name template_name, Values values, std::string_view target = {});
  Binary compile(Name template_name, Values values, std::string_view target = {});
  Binary compile(const Source& source, std::string_view target = {});
  Explanation why(Name template_name, Values values, std::string_view target = {});
  Explanation why(const Source& source, std::string_view target = {});
  // Compiles what the store lacks, in batches. A kernel that fails is reported, not thrown.
  PrewarmReport prewarm(const Plan& plan, const PrewarmOptions& options = {});
  // The same plan with each model replaced by the sweeps that it stands for. `targets` replace the
  // plan's own.
  Plan derive_plan(const Plan& plan, const std::vector<std::string>& targets = {});

  // Finds the fastest of a template's `tune` candidates for one shape, and keeps it in the store.
  // Later requests and plans use it in place of the defaults. What `values` leave open comes from
  // the template's `example`. It resumes where an earlier call was cut short, and implies
  // refresh().
  TuneReport tune(Name template_name, Values values, const TuneOptions& options = {});

  // Makes later requests check templates, headers, toolchains and tuning again. Kernels that the
  // caller holds stay valid.
  void refresh();
  // Stops this Runtime's compilers for good; waiting calls throw Cancelled, and so does any later
  // request for a kernel that is not loaded. Finished work is kept. Safe to call in a signal
  // handler.
  void cancel() noexcept;
  // Cancels, and waits until the compilers have ended, as the destructor does. Call it before the
  // process exits with this Runtime still alive.
  void shut_down();

  std::vector<std::string> template_names();
  TemplateInfo describe(Name template_name);
  // The tensors and values of a call on the current device. What `values` and `tensors` leave open
  // comes from the template's `example`.
  CallLayout layout(Name template_name, Values values, std::span<const NamedTensor> tensors = {});
  // What a tool needs to read the kernels of a request or of a plan, with the fallback kernels if
  // ON_MISS is "fallback". What `values` leave open comes from the template's `example`.
  std::vector<KernelOutline> outline(Name template_name, Values values,
                                     std::string_view target = {});
  std::vector<KernelOutline> outline(const Plan& plan, std::string_view target = {});

  Store store();
  std::vector<SettingInfo> settings() const;
  // Tries every back end's toolchain and driver.
  std::vector<BackendStatus> diagnose();
  Counters counters() const;

 private:
  friend class core::RuntimeState;
  // The second parameter keeps `Runtime({})` from being ambiguous.
  Runtime(std::unique_ptr<core::RuntimeState> state, std::monostate);

  std::unique_ptr<core::RuntimeState> state_;
};

// Reads a plan in JSON or JSON Lines. Throws InputError.
Plan read_plan(const std::filesystem::path& file);
// The same from text, whose paths are relative to the working directory.
Plan parse_plan(std::string_view text);
// JSON that read_plan() accepts, with one item on each line.
std::string plan_to_json(const Plan& plan);
// Reads a source file, whose directory becomes the first include directory. Throws InputError.
Source read_source(const std::filesystem::path& file);

std::string_view version();

}  // namespace stoker
