#include <cmath>
#include <numeric>

#include "tests/runtime/backends/cpu/ascend/fixture.hpp"

namespace stoker::test {
namespace {

Kernel c_api_kernel(std::string_view name) { return kernel_of(k950, "c_api.asc", name); }

TEST_CASE("registers, masks and threads agree with scalar code") {
  for (const char* name :
       {"masks", "arithmetic", "casts", "transfers", "threads", "address_spaces"}) {
    CAPTURE(name);
    CHECK(error_of<DriverError>([&] { c_api_kernel(name).launch({}); }) == "<no error>");
  }
}

TEST_CASE("copies in loops, with padding or with rows side by side") {
  std::vector<float> in(40);
  std::iota(in.begin(), in.end(), 0.F);
  std::vector<float> out(42);
  c_api_kernel("padded_rows").launch({.shared_bytes = 192}, in.data(), out.data());
  for (std::size_t i = 0; i < out.size(); ++i) {
    const std::size_t row = i / 7;
    CHECK(out[i] == (i % 7 % 6 == 0 ? -1 : in[row / 3 * 20 + row % 3 * 6 + i % 7 - 1]));
  }
  c_api_kernel("compact_rows").launch({}, in.data(), out.data());
  for (std::size_t i = 0; i < 15; ++i) CHECK(out[i] == in[i / 5 * 6 + i % 5]);
}

// Rows of 128 values, with a scale for each 32.
struct ScaledRows {
  ScaledRows(std::size_t rows, unsigned seed, bool fp4) {
    const Numbers plain = random_numbers(rows * 128, seed, 4, 0.5);
    const Numbers exponents = random_numbers(rows * 4, seed + 1, 3, 1);
    for (const double exponent : exponents) scales += static_cast<char>(127 + exponent);
    bytes = fp4 ? std::string(plain.size() / 2, '\0') : pack(DType::f8e4m3, plain);
    for (std::size_t i = 0; i < plain.size(); ++i) {
      values.push_back(plain[i] * std::exp2(exponents[i / 32]));
      // Up to 2, an FP4 code counts halves.
      const int code = static_cast<int>(2 * std::abs(plain[i])) + (plain[i] < 0 ? 8 : 0);
      if (fp4) bytes[i / 2] = static_cast<char>(bytes[i / 2] | code << i % 2 * 4);
    }
  }

  Numbers values;
  std::string bytes;
  std::string scales;
};

TEST_CASE("MX products") {
  for (const bool fp4 : {false, true}) {
    CAPTURE(fp4);
    ScaledRows a(32, 1, fp4);
    ScaledRows b(16, 3, fp4);
    std::vector<float> d(std::size_t{32} * 16);
    c_api_kernel(fp4 ? "scaled_fp4" : "scaled_fp8")
        .launch({}, a.bytes.data(), b.bytes.data(), a.scales.data(), b.scales.data(), d.data());
    Numbers expected;
    for (std::size_t i = 0; i < d.size(); ++i) {
      const double* row = &a.values[i / 16 * 128];
      expected.push_back(std::inner_product(row, row + 128, &b.values[i % 16 * 128], 0.0));
    }
    CHECK_NUMBERS(Numbers(d.begin(), d.end()), expected);
  }
}

TEST_CASE("mistakes through raw pointers") {
  struct Seeded {
    std::string_view kernel;
    std::string_view message;
    std::string_view mark = kernel;
  };
  const Device device = runtime_for(k950).current_device();
  const DeviceMemory data = device.allocate(4096);
  for (const Seeded& seeded : std::initializer_list<Seeded>{
           {"copy_past_ub", "writes bytes 253888 to 253984 of a buffer of 253952 bytes in UB"},
           {"copy_past_gm", "writes bytes 4000 to 4100 of an allocation of 4096 bytes"},
           {"copy_misaligned", "the destination is misaligned: its address in UB is 16"},
           {"copy_stride", "dst_stride is 24, which is not a multiple of 32"},
           {"copy_swapped", "a pointer that must be to GM is null, or is to on-chip memory"},
           {"load_past_ub", "reads bytes 253728 to 253984", "load"},
           {"load_misaligned", "the source is misaligned: its address in UB is 16", "load"},
           {"load_too_early", "asc_sync_notify and asc_sync_wait from PIPE_MTE2 to PIPE_V", "load"},
           {"refill_too_early", "pipe MTE2 writes bytes of UB that asc_loadalign at"},
           {"scalar_too_early", "pipe S reads bytes of UB that asc_copy_gm2ub_align at"},
           {"scalar_before_ub", "reads bytes -4 to 0 of a buffer"},
           {"scalar_uncast", "must come from a cast that spells out __ubuf__"},
           {"thread_past_ub", "writes bytes 253952 to 253956"},
           {"thread_past_gm", "writes bytes 4096 to 4100 of an allocation"},
           {"threads_unfinished", "pipe MTE3 reads bytes of UB that the SIMT function at"},
           {"register_outside", "only a __simd_vf__ function has registers"},
           {"barrier_outside", "only a __simt_vf__ function"},
           {"wait_unset", "unmatched flag V_MTE2 with id 1"},
           {"lock_nested", "unmatched mutex 3: it is still locked"},
           {"load_past_l0a", "writes bytes 65536 to 66048 of a buffer of 65536 bytes in L0A"},
           {"other_lock", "pipe M reads bytes of L0A that asc_copy_l12l0a at"},
           {"other_core", "writes on pipe FIX of the cube core of block 0", "load"}}) {
    CAPTURE(seeded.kernel);
    const auto outcome = [&](bool wrong) {
      return error_of<DriverError>(
          [&] { c_api_kernel(seeded.kernel).launch({}, data.get(), wrong); });
    };
    const std::string message = outcome(true);
    CHECK_CONTAINS(message, marked_place("c_api.asc", seeded.mark) + ": ");
    CHECK_CONTAINS(message, seeded.message);
    CHECK(outcome(false) == "<no error>");
  }
}

TEST_CASE("clang checks a kernel's own accesses too") {
  Runtime runtime = new_runtime(k950, {{"HOST_COMPILER", "clang++"}});
  const Kernel kernel = runtime.kernel(source_of("c_api.asc"), "scalar_too_early");
  std::vector<float> data(1024);
  kernel.launch({}, data.data(), false);
  CHECK_CONTAINS(error_of<DriverError>([&] { kernel.launch({}, data.data(), true); }),
                 "pipe S reads bytes of UB");
}

TEST_CASE("the C API does not compile for the 910") {
  const Source source{.text = "#include <c_api/asc_simd.h>\n"};
  CHECK_CONTAINS(error_of<CompileError>([&] { runtime_for(k910).compile(source); }),
                 "the C API is modelled only for the Ascend 950");
}

}  // namespace
}  // namespace stoker::test
