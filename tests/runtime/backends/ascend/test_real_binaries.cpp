// Huawei's own binaries and ACL headers, from the wheels of tools/requirements/ascend.txt.

#include <map>

#include "base/elf.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "runtime/backends/ascend/object.hpp"
#include "tests/runtime/backends/ascend/host.hpp"

using namespace stoker;
using namespace stoker::test;
using backends::ascend::KernelMeta;
using backends::ascend::Object;
using backends::ascend::read_object;

namespace {

fs::path in_wheels(const char* path) {
  fs::path whole = fs::path(STOKER_SOURCE_DIR) / ".deps/ascend" / path;
  REQUIRE_MESSAGE(fs::exists(whole), "run `tools/dev test`, which installs ", whole);
  return whole;
}

// "vector", "cube", or a mix kernel's ratio.
std::string cores_of(const KernelMeta& kernel) {
  if (kernel.kind == KernelMeta::Kind::mix)
    return std::to_string(kernel.cube_ratio) + ":" + std::to_string(kernel.vector_ratio);
  return kernel.kind == KernelMeta::Kind::vector ? "vector"
         : kernel.kind == KernelMeta::Kind::cube ? "cube"
                                                 : "unstated";
}

// Launches the kernel on `blocks` blocks, and checks that each argument is where it would be read.
// The stand-in faults if the kind of core, the sync address or the buffer's size is wrong.
void launch_real(Host& host, const std::string& bytes, const Object& object,
                 const KernelMeta& kernel, std::uint32_t blocks) {
  CAPTURE(kernel.name);
  const std::uint32_t words =
      kernel.argument_bytes.value() / 8 - (object.takes_sync_address(kernel, object.arch) ? 1 : 0);
  const auto sizes = kernel.info().parameter_sizes.value_or(std::vector<std::uint32_t>(words, 8));
  std::vector<std::string> arguments;
  std::vector<const void*> pointers;
  arguments.reserve(sizes.size());
  pointers.reserve(sizes.size());
  for (const std::uint32_t size : sizes)
    pointers.push_back(
        arguments.emplace_back(size, static_cast<char>(arguments.size() + 1)).data());
  host.driver->load(0, bytes, kernel.info())->launch({.grid = {blocks}}, pointers.data(), sizes);
  CHECK(host.control.take_launches().at(0).arguments == arguments);
  CHECK_NOTHROW(host.driver->synchronize(0, nullptr));
}

// What the operator's compiler wrote about a kernel in the file beside the binary.
std::string described_cores(const Json& about, const std::string& name) {
  const std::string& core = about.at("coreType").string();
  if (core != "MIX") return core == "VectorCore" ? "vector" : "unstated";
  for (const Json* kernel : about.items_of("kernelList")) {
    if (kernel->at("kernelName").string() == name && kernel->find("taskRation") != nullptr)
      return kernel->at("taskRation").string();
  }
  return about.at("taskRation").string();
}

void check_operator(Host& host, const fs::path& file, std::map<std::string, int>& seen) {
  CAPTURE(file);
  const std::string chip = file.parent_path().parent_path().filename();
  const fs::path description = fs::path(file).replace_extension(".json");
  const JsonDocument about(read_file(description), description);
  const std::string bytes = read_file(file);
  const Object object = read_object(bytes);
  ++seen[chip];
  CHECK(object.arch == (chip == "ascend950" ? 3510 : chip == "ascend310p" ? 2002 : 2201));
  CHECK(object.features.empty());
  CHECK(object.kernels.size() ==
        std::max<std::size_t>(about.root().items_of("kernelList").size(), 1));

  host.start({chip == "ascend950"    ? k950
              : chip == "ascend910b" ? "Ascend910B2C"
                                     : "Ascend910_9362"});
  for (const KernelMeta& kernel : object.kernels) {
    CHECK(cores_of(kernel) == described_cores(about.root(), kernel.name));
    if (chip == "ascend310p") {
      CHECK_CONTAINS(error_of<DriverError>([&] { host.driver->load(0, bytes, kernel.info()); }),
                     "it was compiled for dav-2002, and device 0 (Ascend910_9362) needs dav-2201");
      continue;
    }
    const Json* syncs = about.root().find("intercoreSync");
    CHECK(object.takes_sync_address(kernel, object.arch) ==
          (object.arch == 2201 && syncs != nullptr && syncs->integer() == 1));
    seen["SIMT kernels"] += kernel.uses_simt ? 1 : 0;
    launch_real(host, bytes, object, kernel, kernel.cube_ratio == 0 ? 40 : 20);
  }
}

}  // namespace

TEST_CASE("every operator of mx-driving is read as its description says, and launched") {
  const fs::path root = in_wheels("mx_driving");
  CHECK(Forked([&] {
          Host host("9.2");
          std::map<std::string, int> seen;
          for (const fs::path& file : fs::recursive_directory_iterator(root)) {
            if (file.extension() == ".o") check_operator(host, file, seen);
          }
          CHECK(seen["ascend910b"] + seen["ascend910_93"] + seen["ascend310p"] == 265);
          CHECK(seen["ascend950"] == 114);
          CHECK(seen["SIMT kernels"] == 16);
        }).passed());
}

TEST_CASE("every kernel of pto-kernels is read and launched") {
  const std::string library = read_file(in_wheels("pto_kernels/lib/libno_workspace_kernel.so"));
  CHECK(
      Forked([&] {
        Host host("9.2");
        host.start({k910B});
        std::map<std::string, int> seen;
        constexpr std::string_view kStart = "\177ELF\2\1";
        for (auto at = library.find(kStart, 1); at != std::string::npos;
             at = library.find(kStart, at + 1)) {
          const auto header = elf::Cursor(std::string_view(library).substr(at)).read<Elf64_Ehdr>();
          if (header.e_machine != doubles::ascend::kAiCoreMachine) continue;
          const std::string bytes =
              library.substr(at, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr));
          if (header.e_type == ET_REL) {
            CHECK_CONTAINS(error_of<CompileError>([&] { read_object(bytes); }), "not been linked");
            ++seen["relocatable"];
            continue;
          }
          const Object object = read_object(bytes);
          for (const KernelMeta& kernel : object.kernels) {
            ++seen[cores_of(kernel)];
            CHECK(kernel.parameters);
            CHECK_FALSE(object.takes_sync_address(kernel, object.arch));
            if (kernel.name == "vabs_fp16") ++seen["vabs is " + cores_of(kernel)];
            // Only a mix kernel is held to the number of cores.
            launch_real(host, bytes, object, kernel, kernel.syncs_cores ? 20 : 100);
          }
        }
        CHECK(seen == std::map<std::string, int>{{"relocatable", 21},
                                                 {"1:2", 8},
                                                 {"cube", 11},
                                                 {"vector", 10},
                                                 {"vabs is vector", 1}});
      }).passed());
}

TEST_CASE("Stoker's declarations of ACL are those of torch-npu's headers") {
  const fs::path source = STOKER_SOURCE_DIR;
  const ProcessResult result =
      run_process({.command = {STOKER_CXX, "-std=c++20", "-fsyntax-only", "-I", source, "-I",
                               source / "include", "-isystem", in_wheels("torch_npu/include"),
                               source / "tests/runtime/backends/ascend/inputs/declarations.cc"},
                   .environment = {"PATH=/usr/bin:/bin"},
                   .directory = source,
                   .time_limit = std::chrono::minutes(10)},
                  [] { return false; });
  CHECK_MESSAGE(result.succeeded, result.output);
}
