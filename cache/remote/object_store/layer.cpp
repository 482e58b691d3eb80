#include "cache/remote/object_store/layer.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <numeric>

#include "cache/local/database_files.hpp"
#include "cache/remote/network.hpp"

namespace stoker::cache {
namespace {

constexpr std::size_t kTarBlock = 512;
// The fields of a ustar header.
constexpr std::size_t kModeAt = 100;
constexpr std::size_t kSizeAt = 124;
constexpr std::size_t kChecksumAt = 148;
constexpr std::size_t kTypeAt = 156;
constexpr std::size_t kMagicAt = 257;

std::uint64_t tar_padding(std::uint64_t bytes) {
  return (kTarBlock - bytes % kTarBlock) % kTarBlock;
}

// Reads a file through zlib, which passes on one that is not compressed as it is. It is loaded as
// libcurl is, and comes with it.
class GzipFile {
 public:
  explicit GzipFile(const fs::path& file) {
    void* zlib = ::dlopen("libz.so.1", RTLD_NOW | RTLD_LOCAL);
    if (zlib == nullptr) throw RemoteError(fmt::format("zlib cannot be loaded: {}", ::dlerror()));
    const auto open =
        reinterpret_cast<void* (*)(const char*, const char*)>(::dlsym(zlib, "gzopen"));
    read_ = reinterpret_cast<decltype(read_)>(::dlsym(zlib, "gzread"));
    file_ = {open(file.c_str(), "rbe"), reinterpret_cast<int (*)(void*)>(::dlsym(zlib, "gzclose"))};
    if (!file_) throw StoreError(fmt::format("cannot read {}", file.string()));
  }

  // The next bytes: all that were asked for, or none.
  std::string_view read(std::size_t count) {
    buffer_.resize(count);
    const int got = read_(file_.get(), buffer_.data(), static_cast<unsigned>(count));
    return got == static_cast<int>(count) ? buffer_ : std::string_view();
  }

 private:
  int (*read_)(void*, void*, unsigned) = nullptr;
  std::unique_ptr<void, int (*)(void*)> file_{nullptr, nullptr};
  std::string buffer_;
};

}  // namespace

std::string layer_head(std::uint64_t bundle_bytes) {
  if (bundle_bytes >= std::uint64_t{8} << 30)
    throw StoreError("an image holds a bundle of under 8 GiB");
  std::string head(kTarBlock, '\0');
  const auto put = [&](std::size_t at, std::string_view text) {
    head.replace(at, text.size(), text);
  };
  put(0, "kernels.bundle");
  // Mode, owner, group, size and time, and then the checksum as it counts towards itself.
  put(kModeAt, fmt::format("0000444{0}0000000{0}0000000{0}{1:011o}{0}00000000000{0}        ", '\0',
                           bundle_bytes));
  put(kTypeAt, "0");
  put(kMagicAt, fmt::format("ustar{}00", '\0'));
  put(kChecksumAt, fmt::format("{:06o}{}", std::accumulate(head.begin(), head.end(), 0), '\0'));
  return head;
}

std::string layer_tail(std::uint64_t bundle_bytes) {
  std::string tail(tar_padding(bundle_bytes) + 2 * kTarBlock, '\0');
  return tail;
}

bool extract_bundle(const fs::path& layer, const fs::path& destination) {
  GzipFile archive(layer);
  const auto read = [&](std::size_t count) {
    const std::string_view bytes = archive.read(count);
    if (bytes.size() != count) throw RemoteError("a layer of the image is cut short");
    return bytes;
  };
  for (std::string_view head; !(head = archive.read(kTarBlock)).empty() && head[0] != '\0';) {
    std::uint64_t size = 0;
    if (!head.substr(kMagicAt).starts_with("ustar") ||
        std::from_chars(&head[kSizeAt], &head[kSizeAt + 12], size, 8).ec != std::errc()) {
      throw RemoteError("a layer of the image is not a tar archive, plain or with gzip");
    }
    const fs::path name = head.substr(0, std::min(head.find('\0'), kModeAt));
    // A hidden one marks a deleted file.
    std::optional<DatabaseFiles> bundle;
    if (head[kTypeAt] == '0' && name.extension() == ".bundle" &&
        !name.filename().native().starts_with('.')) {
      bundle.emplace(destination, DatabaseFiles::Use::create);
    }
    for (std::uint64_t done = 0; done < size;) {
      const std::string_view bytes = read(std::min<std::uint64_t>(size - done, 1 << 20));
      if (bundle) {
        bundle->overwrite(static_cast<std::int64_t>(done), bytes);
        // The disk starts now on what the caller will wait for.
        ::sync_file_range(bundle->database(), static_cast<off_t>(done),
                          static_cast<off_t>(bytes.size()), SYNC_FILE_RANGE_WRITE);
      }
      done += bytes.size();
    }
    if (bundle) return true;
    read(tar_padding(size));
  }
  return false;
}

}  // namespace stoker::cache
