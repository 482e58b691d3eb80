#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// NumPy's .npy format: a magic string, a version, the header's length (2 bytes in version 1, then
// 4), the header, which is a Python dict of "descr", "fortran_order" and "shape", and the data.

namespace stoker::cli::npy {

// A dtype as NumPy spells it, without the byte order: 'f' and 4 for "<f4".
struct Type {
  char kind = 'V';  // 'f', 'i', 'u', 'b' (bool), 'c' (complex) or 'V' (plain bytes)
  std::size_t size = 1;

  // "float32"
  std::string name() const;
  friend bool operator==(const Type&, const Type&) = default;
};

struct Array {
  Type type;
  std::vector<std::int64_t> shape;
  std::string data;  // Row-major and little-endian, whatever the file was.
};

// Reads versions 1.0 to 3.0. Throws InputError, which names the file.
Array read(const std::filesystem::path& file);

// The bytes of a version 1.0 file.
std::string encode(const Array& array);

}  // namespace stoker::cli::npy
