#include "tests/conformance/subject.hpp"

#include <unistd.h>

#include <cstdlib>

#include "base/text.hpp"
#include "tests/support/check.hpp"

namespace stoker::test {
namespace {

// The process's variables without Stoker's settings, so that only the toolkits are inherited.
TextMap inherited_environment() {
  TextMap variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    if (!contains(name, "_JIT_") || name.ends_with("_COMPILER")) {
      variables.emplace(name, text.substr(name.size() + 1));
    }
  }
  return variables;
}

}  // namespace

Subject& Subject::get() {
  const char* name = std::getenv("CONFORMANCE_SUBJECT");
  static Subject subject(name != nullptr ? name : "host");
  subject.take_launches();
  return subject;
}

Subject::Subject(const std::string& name)
    : speaks_ascend_c_(name == "ascend" || contains(name, "dav-")),
      options_{.settings = {{"CACHE_DIR", directory_.path()}},
               .environment = inherited_environment()} {
  if (name.starts_with("host")) {
    options_.settings["TARGET"] = name;
  } else {
    options_.settings["BACKEND"] = speaks_ascend_c_ ? "ascend" : "cuda";
  }

  constexpr std::string_view kCann = "stand-in-cann-";
  if (name == "stand-in-cuda") {
    library_.emplace(doubles::kCudaStandIn).control().reset({{"h100", "a100"}});
  } else if (name.starts_with(kCann)) {
    const std::string root = doubles::cann_stand_in(name.substr(kCann.size(), 3));
    const char* soc = name.ends_with("3510") ? "Ascend950PR_9599" : "Ascend910B3";
    library_.emplace(root + "/lib64/libascendcl.so").control().reset({{soc, soc}});
    options_.environment->insert_or_assign("ASCEND_HOME_PATH", root);
  } else if (name != "cuda" && name != "ascend" && !name.starts_with("host")) {
    throw InputError("unknown CONFORMANCE_SUBJECT '" + name +
                     "'; see tests/conformance/subject.hpp");
  }

  // A device that was asked for and is missing fails every test.
  const DeviceInfo info = runtime_.emplace(options_).current_device().info();
  MESSAGE("testing ", info.name, " as ", info.target);
  if (!info.is_cpu && !library_)
    library_.emplace(speaks_ascend_c_ ? "libascendcl.so" : "libcuda.so.1");
  if (!runs_code()) {
    MESSAGE("the driver is a stand-in, so no kernel is run");
    library_->control().start_recording();
  }
}

Source Subject::source(const std::string& file, const std::string& entry) const {
  Source source = read_source(kKernels + "/" + file);
  source.entry = entry;
  if (speaks_ascend_c_) source.defines = {{"CONFORMANCE_ASCEND", "1"}};
  return source;
}

void* Subject::make_stream() const {
  void* stream = nullptr;
  if (!library_) return stream;  // The CPU has only one.
  constexpr unsigned kNonBlocking = 1;
  REQUIRE((speaks_ascend_c_ ? library_->call("aclrtCreateStream", &stream)
                            : library_->call("cuStreamCreate", &stream, kNonBlocking)) == 0);
  return stream;
}

std::vector<doubles::Launch> Subject::take_launches() const {
  return runs_code() ? std::vector<doubles::Launch>() : library_->control().take_launches();
}

}  // namespace stoker::test
