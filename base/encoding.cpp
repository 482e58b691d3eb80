#include "base/encoding.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/fork.hpp"
#include "base/text.hpp"

namespace stoker {
namespace {

const char* encoding_of(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ? "UTF-16" : "UTF-8";
}

}  // namespace

std::string normalize_text(std::string text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::size_t kept = std::min(text.find('\r'), text.size());
  for (std::size_t i = kept; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
  return text;
}

std::string decode_text(std::string_view bytes, std::string_view name) {
  const std::string_view encoding = encoding_of(bytes);
  // Two bytes of UTF-16 become at most three of UTF-8.
  std::string text(encoding == "UTF-16" ? bytes.size() / 2 * 3 : bytes.size(), '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  {
    const ForkGuard guard;  // glibc's table of converters has a lock.
    const iconv_t converter = ::iconv_open("UTF-8", encoding_of(bytes));
    if (reinterpret_cast<std::intptr_t>(converter) == -1) {
      throw InputError(
          fmt::format("{}: cannot convert from {}: {}", name, encoding, error_text(errno)));
    }
    ::iconv(converter, &in, &in_left, &out, &out_left);
    ::iconv_close(converter);
  }
  text.resize(text.size() - out_left);
  text = normalize_text(std::move(text));

  const std::size_t zero = text.find('\0');
  if (in_left == 0 && zero == std::string::npos) return text;
  const auto line = std::ranges::count(std::string_view(text).substr(0, zero), '\n') + 1;
  throw InputError(fmt::format("{}:{}: {}; save the file as UTF-8", name, line,
                               zero != std::string::npos
                                   ? "found a zero byte, so this is binary data, or UTF-16 or "
                                     "UTF-32 without a byte order mark"
                                   : fmt::format("the byte 0x{:02X} is not valid {}",
                                                 static_cast<unsigned char>(*in), encoding)));
}

std::string read_text(const std::filesystem::path& file, std::size_t limit) {
  return decode_text(read_file(file, limit), file.native());
}

}  // namespace stoker
