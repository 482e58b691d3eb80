#include <random>
#include <set>

#include "base/text.hpp"
#include "templates/manifest/strides.hpp"
#include "tests/templates/fixture.hpp"

namespace stoker::test {
namespace {

using Sizes = std::vector<std::int64_t>;

// The address of each element, in row-major order. The elements are bytes.
std::vector<const char*> addresses_of(const Tensor& tensor) {
  std::vector<const char*> addresses = {static_cast<const char*>(tensor.data())};
  for (std::size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    for (const char* start : std::exchange(addresses, {})) {
      for (std::int64_t i = 0; i < tensor.shape()[axis]; ++i)
        addresses.push_back(start + i * tensor.stride(axis));
    }
  }
  return addresses;
}

TEST_CASE("what is said of random strides agrees with their elements' addresses") {
  const std::array<char, 512> memory{};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto any_tensor = [&] {
    constexpr std::array<std::int64_t, 8> kStrides = {0, 1, 1, 2, 3, 6, 12, 18};
    Sizes shape(1 + random() % 3);
    Sizes strides(shape.size());
    for (std::int64_t& size : shape) size = static_cast<std::int64_t>(1 + random() % 3);
    for (std::int64_t& stride : strides) stride = kStrides[random() % kStrides.size()];
    return Tensor(&memory[random() % 8], DType::u8, shape, strides);
  };
  int interleaved = 0;
  int merged = 0;
  for (int round = 0; round < 5000; ++round) {
    const Tensor a = any_tensor();
    const Tensor b = any_tensor();
    const std::vector<const char*> list = addresses_of(a);
    const std::set<const char*> distinct(list.begin(), list.end());
    REQUIRE(templates::extent_of(a) == *distinct.rbegin() - *distinct.begin() + 1);
    if (distinct.size() < list.size()) REQUIRE(templates::repeats_elements(a));
    if (templates::coincide(a, b)) REQUIRE(list == addresses_of(b));
    if (templates::interleave(a, b)) {
      ++interleaved;
      for (const char* address : addresses_of(b)) REQUIRE_FALSE(distinct.contains(address));
    }
    if (const auto flat = templates::with_rank(a, 1)) {
      merged += a.is_dense() ? 0 : 1;
      REQUIRE(addresses_of(*flat) == list);
    }
  }
  CHECK(interleaved > 100);
  CHECK(merged > 100);
}

TEST_CASE("a layout is dense, keeps a given tensor's leading dimensions, and lists no stride") {
  const Template kernel = Template::find("rmsnorm", {});
  const auto shape_of_y = [&](Values values, const std::vector<NamedTensor>& given) {
    const CallLayout layout = kernel.layout({}, values, given);
    CHECK_FALSE(contains(flat(layout.values), "stride"));
    return layout.tensors.at(2).shape;
  };
  CHECK(shape_of_y({{"rows", 3}, {"cols", 8}}, {}) == Sizes{3, 8});
  CHECK(shape_of_y({{"batches", 1}, {"rows", 3}, {"cols", 8}}, {}) == Sizes{1, 3, 8});
  CHECK(shape_of_y({}, {{"x", {nullptr, DType::f32, {3, 8}}}}) == Sizes{3, 8});
  CHECK(shape_of_y({}, {{"x", {nullptr, DType::f32, {2, 4, 3, 8}}}}) == Sizes{2, 4, 3, 8});
}

TEST_CASE("strides and maps that do not fit their tensor are refused when the template is read") {
  const auto with = [](const std::string& more) {
    make_template(R"("dims": {"n": {}}, "args": [{"name": "x", "tensor": "f32", )" + more + "}]");
  };
  CHECK_REFUSED(with(R"("shape": ["n", 4], "strides": [1])"), "one stride for each size");
  CHECK_REFUSED(with(R"("shape": [4, "*n"])"), "only the first size");
  CHECK_REFUSED(with(R"("shape": [4], "strides": [2], "workspace": true)"), "workspace is dense");
  CHECK_REFUSED(with(R"("map": {"box": [1, 1, 1, 1, 1, 4]})"), "expected 1 to 5 sizes");
}

}  // namespace
}  // namespace stoker::test
