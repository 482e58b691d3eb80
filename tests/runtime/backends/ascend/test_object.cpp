#include "runtime/backends/ascend/entry.hpp"
#include "runtime/backends/ascend/object.hpp"
#include "tests/runtime/backends/ascend/binaries.hpp"
#include "tests/support/check.hpp"

using namespace stoker;
using namespace stoker::test;
using namespace stoker::backends::ascend;
using Kind = KernelMeta::Kind;

TEST_CASE("a mix pair is one kernel, with its ratio, resources and parameters") {
  const std::string name = "_Z6matmulPhN7AscendC6tiling11TCubeTilingE";
  const Object object = read_object(
      Sketch{.symbols = {name + "_mix_aic", name + "_mix_aiv"},
             .meta = mix_kind(1, 2) + record(99, "new") + record(7, packed(4096U)) +
                     record(8, packed(512U)) + record(12, packed(4U)) +
                     parameter_records({{0, 8}, {8, 200}}),
             .binary_meta = record(0, packed(2U)) + record(4, packed(1U)) + record(4, packed(2U))}
          .bytes());
  CHECK(object.features == std::vector{Feature::printf, Feature::hardware_sync});
  REQUIRE(object.kernels.size() == 1);
  const KernelMeta& kernel = object.kernels[0];
  CHECK(kernel.kind == Kind::mix);
  CHECK(kernel.cube_ratio == 1);
  CHECK(kernel.vector_ratio == 2);
  CHECK(kernel.syncs_cores);
  CHECK(kernel.uses_simt);
  CHECK(kernel.parameters.value().at(1).offset == 8);

  const KernelInfo info = kernel.info();
  CHECK(info.symbol == name);
  CHECK(info.parameter_sizes == std::vector<std::uint32_t>{8, 200});
  CHECK(info.static_shared_bytes == 4096);
  CHECK(info.local_bytes == 512);
}

TEST_CASE("each kind of kernel is recognised") {
  const auto only = [](const Sketch& sketch) { return read_object(sketch.bytes()).kernels.at(0); };
  CHECK(only({.meta = kVectorKind}).kind == Kind::vector);
  CHECK(only({.meta = kCubeKind}).kind == Kind::cube);
  CHECK(only({.meta = record(1, packed(7U))}).kind == Kind::vector);
  CHECK(only({.meta = record(1, packed(1U))}).kind == Kind::unstated);
  CHECK(only({.meta = record(1, packed(900U))}).kind == Kind::unstated);
  const KernelMeta half = only({.symbols = {"k_mix_aiv"}, .meta = mix_kind(0, 1)});
  CHECK(half.name == "k");
  CHECK(half.cube_ratio == 0);
  CHECK(only({.symbols = {"k_mix_aic", "k_mix_aiv"}, .meta = ""}).vector_ratio == 2);
  CHECK(only({.symbols = {"k_mix_aic", "k_mix_aiv"}, .meta = mix_kind(1, 1)}).vector_ratio == 1);
}

TEST_CASE("only visible functions are kernels, and they need a meta section if any has one") {
  ElfWriter writer;
  writer.add_function("first", "code");
  writer.add_function("second_mix_aic", "code");
  writer.add_function("local", "code", STB_LOCAL);
  writer.add_function("hidden", "code", STB_GLOBAL, STV_HIDDEN);
  const Object bare = read_object(writer.finish(ET_EXEC));
  REQUIRE(bare.kernels.size() == 2);
  CHECK_FALSE(bare.kernels[0].parameters);
  CHECK(bare.kernels[1].name == "second");
  CHECK(bare.kernels[1].cube_ratio == 1);

  writer.add_section(".ascend.meta.first", kVectorKind);
  CHECK(read_object(writer.finish(ET_EXEC)).kernels.size() == 1);
  CHECK_CONTAINS(error_of<CompileError>([&] { read_object(writer.finish(ET_REL)); }),
                 "not been linked");
}

TEST_CASE("parameters are unknown unless all of them are recorded") {
  const auto parameters = [](const std::string& meta) {
    return read_object(Sketch{.meta = meta}.bytes()).kernels.at(0).parameters;
  };
  const std::string two = parameter_records({{0, 8}, {8, 4}});
  CHECK(parameters(two).value().size() == 2);
  CHECK(parameters(parameter_records({})).value().empty());
  CHECK_FALSE(parameters(kVectorKind));
  for (std::size_t size = 0; size < two.size(); ++size)
    CHECK_FALSE(parameters(two.substr(0, size)));
}

TEST_CASE("a truncated or garbled binary is refused or read, and nothing worse") {
  std::string bytes = Sketch{.meta = mix_kind(1, 2) + parameter_records({{0, 8}})}.bytes();
  int refused = 0;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    CHECK_THROWS_AS(read_object(bytes.substr(0, at)), CompileError);
    bytes[at] = static_cast<char>(~bytes[at]);
    refused += error_of<CompileError>([&] { read_object(bytes); }) != "<no error>" ? 1 : 0;
    bytes[at] = static_cast<char>(~bytes[at]);
  }
  CHECK(refused > 50);
  bytes[offsetof(Elf64_Ehdr, e_machine)] = static_cast<char>(EM_AARCH64);
  CHECK_CONTAINS(error_of<CompileError>([&] { read_object(bytes); }), "not an AI Core binary");
}

TEST_CASE("an entry finds its kernel among others") {
  const std::vector<KernelMeta> kernels = {{"plain"},
                                           {"_Z6plain2PU3AS1f"},
                                           {"_ZN3ops5scaleIfLj64EEEvPT_"},
                                           {"_ZN3ops5scaleIfLj128EEEvPT_"},
                                           {"_Z4castIu7__xbf16Q9EvPT_"}};
  const auto found = [&](const char* entry) { return kernel_of_entry(entry, kernels).name; };
  CHECK(found("plain") == "plain");
  CHECK(found("plain2") == kernels[1].name);
  CHECK(found("ops::scale<float,128>") == kernels[3].name);
  CHECK(found("::ops::scale<float, 64u>") == kernels[2].name);
  CHECK(found("scale<float, 64>") == kernels[2].name);
  CHECK(found("cast<pick<(1 > 0), a::b>>") == kernels[4].name);  // No demangler can read this one.
  CHECK_CONTAINS(error_of<CompileError>([&] { found("ops::scale<float, kTile>"); }),
                 "ops::scale<float, 64u>");
  CHECK_CONTAINS(error_of<CompileError>([&] { found("helper"); }), "not a __global__ kernel");
}
