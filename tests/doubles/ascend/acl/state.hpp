#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/doubles/ascend/code.hpp"
#include "tests/doubles/common/stand_in.hpp"

namespace stoker::doubles::ascend {

// The CANN release, as 10 * major + minor.
extern const int kRelease;

enum Result : int {
  kSuccess = 0,
  kInvalidParam = 100000,
  kUninitialized = 100001,
  kRepeatInitialize = 100002,
  kRtParamInvalid = 107000,
  kInvalidDevice = 107001,
  kContextNull = 107002,
  kStreamContext = 107003,
  kEventTimestampInvalid = 107006,
  kAddressUnaligned = 107008,
  kInvalidHandle = 107017,
  kCaptureForbids = 107030,
  kFeatureNotSupported = 207000,
  kMemoryAllocation = 207001,
  kAiCoreTimeout = 507014,
  kAiCoreException = 507015,
};

struct Context;

struct Stream {
  Context* context;
  bool busy = false;  // It has work that nobody has waited for.
  int fault = 0;
  bool capturing = false;
};

struct Context {
  int device;
  Stream* default_stream = nullptr;
};

struct Device {
  std::string soc;
  int arch;
  int cube_cores;
  int vector_cores;
  Context* default_context = nullptr;
  std::uint64_t sync_word = 0;  // Its address is the hardware sync address.
};

struct Kernel {
  Code code;
  std::vector<Code::Read> reads;
  // The cores that ACL starts.
  bool cube = false;
  bool vector = false;
  bool mix = false;
  bool on_wrong_core = false;
  bool uses_simt = false;
  bool has_parameter_records = false;
  std::uint32_t reserved_ub_bytes = 0;
};

struct Binary {
  std::map<std::string, Kernel> kernels;
  bool is_aicpu = false;
  std::optional<int> device;  // Where the first request for a function put the code.
};

struct Function {
  const Binary* binary;
  const std::string* name;
  const Kernel* kernel;
};

struct ThreadState {
  Context* context = nullptr;
  int capture_mode = 0;
  std::string recent;
  std::string handed_out;
};

class State final : public StandIn {
 public:
  State() {
    power_on(machine_from("STAND_IN_ASCEND_DEVICES",
                          kRelease >= 91 ? "Ascend950PR_9599" : "Ascend910B3"));
  }

  ThreadState& thread() { return of_thread<ThreadState>(); }
  Device* device(std::int64_t ordinal);
  Context* create_context(int device);
  // Sets the thread's recent message.
  int refuse(int status, const char* message);
  // For a call that needs a context, and that a capture in progress forbids.
  int check_unsafe_call();
  // Finds a stream, which may be null, in the thread's context.
  int find_stream(void* handle, Stream*& stream);

  bool initialized = false;
  std::vector<Device> devices;
  std::list<Context> contexts;
  std::list<Stream> streams;
  std::list<Binary> binaries;
  std::list<Function> functions;

 private:
  void power_on(const Machine& machine) override;
};

State& state();

// Runs the body of a function that needs aclInit.
template <typename Body>
int guarded(const char* function, const Body& body) {
  State& s = state();
  const std::lock_guard lock(s.mutex);
  if (const int ordered = s.note(function)) return s.refuse(ordered, "EE9999: ordered by the test");
  return s.initialized ? body(s) : kUninitialized;
}

}  // namespace stoker::doubles::ascend
