// NumPy's .npy files.

#include <stoker/error.hpp>

#include "base/numeric/host_tensor.hpp"
#include "base/text.hpp"
#include "tests/fuzz/targets/target.hpp"
#include "tools/cli/npy.hpp"

namespace stoker::fuzz {
namespace {

namespace npy = cli::npy;

bool run(std::string_view input) {
  npy::Array array;
  if (!accepts<InputError>([&] { array = npy::read(as_file("in.npy", input)); })) return false;
  require(array.data.size() == element_count(array.shape) * array.type.size, "the data is whole");
  const npy::Array again = npy::read(as_file("out.npy", npy::encode(array)));
  require(again.type == array.type && again.shape == array.shape && again.data == array.data,
          "an array survives being saved");
  return true;
}

}  // namespace

Target npy_target() {
  const std::string plain = npy::encode({{'f', 2}, {2, 1, 3}, "abcdefghijkl"});
  std::string version_2 = plain;
  version_2[6] = 2;
  version_2.insert(10, 2, '\0');
  return {{plain, version_2, replace_all(replace_all(plain, "<f2", ">i2"), "False", "True "),
           npy::encode({{'b', 1}, {}, "\1"})},
          run};
}

}  // namespace stoker::fuzz
