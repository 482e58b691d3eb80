#include "tools/cli/npy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include <stoker/argument.hpp>
#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/numeric/host_tensor.hpp"
#include "base/text.hpp"

namespace stoker::cli::npy {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kDataAlignment = 64;

struct Header {
  Type type;
  bool big_endian = false;
  bool column_major = false;
  std::vector<std::int64_t> shape;
};

// Reads the few Python literals that a header holds.
class HeaderReader {
 public:
  explicit HeaderReader(std::string_view text) : rest_(text) {}

  Header read() {
    std::optional<std::string_view> descr;
    std::optional<bool> column_major;
    std::optional<std::vector<std::int64_t>> shape;
    sequence("{", "}", [&] {
      const std::string_view key = string();
      require(accept(":"));
      if (key == "descr") {
        if (accept("[")) throw InputError("it is a structured array; save a plain numeric array");
        descr = string();
      } else if (key == "fortran_order") {
        column_major = accept("True");
        require(*column_major || accept("False"));
      } else {
        require(key == "shape");
        shape.emplace();
        sequence("(", ")", [&] { shape->push_back(extent()); });
      }
    });
    require(descr && column_major && shape && rest_.empty());
    return {type_of(*descr), descr->starts_with('>'), *column_major, std::move(*shape)};
  }

 private:
  static void require(bool holds) {
    if (!holds) throw InputError("its header is damaged");
  }

  static Type type_of(std::string_view descr) {
    const std::string_view code =
        descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
    require(!code.empty());
    const std::int64_t size = parse_integer(code.substr(1)).value_or(0);
    if (!contains("fiubcV", code.substr(0, 1)) || size < 1 || size > 32) {
      throw InputError(fmt::format("its dtype '{}' is not numeric", descr));
    }
    return {code.front(), static_cast<std::size_t>(size)};
  }

  bool accept(std::string_view token) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view take(std::size_t count) {
    require(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view string() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    require(quote == "\"" || accept(quote));
    const std::string_view text = take(rest_.find(quote));
    take(1);
    return text;
  }

  std::int64_t extent() {
    rest_ = trim(rest_);
    const auto number = parse_integer(take(rest_.find_first_not_of("0123456789")));
    require(number.has_value());
    return *number;
  }

  template <typename Item>
  void sequence(std::string_view open, std::string_view close, Item item) {
    require(accept(open));
    while (!accept(close)) {
      item();
      if (!accept(",")) return require(accept(close));
    }
  }

  std::string_view rest_;
};

// Leaves the data in `bytes`.
Header take_header(std::string& bytes) {
  if (bytes.starts_with("PK\3\4")) {
    throw InputError("it is an archive (.npz or .pt); save one array with numpy.save");
  }
  if (!bytes.starts_with(kMagic)) {
    throw InputError(bytes.empty() ? "it is empty" : "it is not a NumPy .npy file");
  }
  std::size_t used = kMagic.size();
  const auto take = [&](std::size_t count) {
    if (count > bytes.size() - used) throw InputError("it ends inside its header");
    used += count;
    return std::string_view(bytes).substr(used - count, count);
  };

  const int version = static_cast<unsigned char>(take(2).front());
  if (version < 1 || version > 3) {
    throw InputError(fmt::format("it is of .npy version {}; versions 1 to 3 are known", version));
  }
  std::uint32_t length = 0;
  take(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), sizeof(length));
  Header header = HeaderReader(take(length)).read();
  bytes.erase(0, used);
  return header;
}

void make_row_major(Array& array) {
  std::string rows(array.data.size(), '\0');
  const std::size_t size = array.type.size;
  std::vector<std::int64_t> index(array.shape.size());
  for (std::size_t from = 0; from < rows.size(); from += size) {
    std::size_t to = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis)
      to = to * array.shape[axis] + index[axis];
    std::memcpy(&rows[to * size], &array.data[from], size);
    for (std::size_t axis = 0; axis < index.size() && ++index[axis] == array.shape[axis]; ++axis) {
      index[axis] = 0;
    }
  }
  array.data = std::move(rows);
}

// Takes the data out of `bytes`.
Array decode(std::string& bytes) {
  const Header header = take_header(bytes);
  if (header.shape.size() > Tensor::kMaxRank) {
    throw InputError(fmt::format("it has {} dimensions, and a tensor can have at most {}",
                                 header.shape.size(), Tensor::kMaxRank));
  }
  const std::size_t size = element_count(header.shape) * header.type.size;
  if (bytes.size() < size) {
    throw InputError(
        fmt::format("it is cut short: {} of {} bytes of data are there", bytes.size(), size));
  }
  bytes.resize(size);  // As numpy.load does, read the first of several arrays.

  Array array{header.type, header.shape, std::move(bytes)};
  for (std::size_t at = 0; header.big_endian && at < size; at += array.type.size) {
    std::reverse(&array.data[at], &array.data[at + array.type.size]);
  }
  if (header.column_major) make_row_major(array);
  return array;
}

}  // namespace

std::string Type::name() const {
  switch (kind) {
    case 'f':
      return fmt::format("float{}", 8 * size);
    case 'i':
      return fmt::format("int{}", 8 * size);
    case 'u':
      return fmt::format("uint{}", 8 * size);
    case 'c':
      return fmt::format("complex{}", 8 * size);
    case 'b':
      return "bool";
    default:
      return fmt::format("untyped {}-byte", size);
  }
}

Array read(const std::filesystem::path& file) {
  std::string bytes = read_file(file, physical_memory());
  try {
    return decode(bytes);
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot read {}: {}", file.string(), error.what()));
  }
}

std::string encode(const Array& array) {
  std::string extents;
  for (const std::int64_t extent : array.shape) extents += fmt::format("{}, ", extent);
  std::string header =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}), }}",
                  array.type.size == 1 ? '|' : '<', array.type.kind, array.type.size, extents);
  const std::size_t before_header = kMagic.size() + 4;
  header.append(kDataAlignment - 1 - (before_header + header.size()) % kDataAlignment, ' ');
  header += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() & 0xff),
                                          static_cast<char>(header.size() >> 8)};
  return std::string(kMagic) + version_and_length + header + array.data;
}

}  // namespace stoker::cli::npy
