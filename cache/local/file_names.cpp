#include "cache/local/file_names.hpp"

#include <dirent.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <random>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::cache {
namespace {

struct Pattern {
  std::string_view prefix;
  std::string_view suffix;

  std::string around(std::string_view middle) const {
    return fmt::format("{}{}{}", prefix, middle, suffix);
  }
  // Empty unless the name fits.
  std::string_view middle_of(std::string_view name) const {
    const std::size_t fixed = prefix.size() + suffix.size();
    if (name.size() < fixed || !name.starts_with(prefix) || !name.ends_with(suffix)) return {};
    return name.substr(prefix.size(), name.size() - fixed);
  }
  // The number in the middle of a store's name, or 0 for another name.
  std::int64_t generation_of(std::string_view name) const {
    constexpr std::int64_t kLast = std::int64_t{1} << 62;
    const std::int64_t number = parse_integer(middle_of(name)).value_or(0);
    return number > 0 && number < kLast && around(std::to_string(number)) == name ? number : 0;
  }
};

constexpr Pattern kStore{"store-v2.", ".db"};
constexpr Pattern kOldStore{"store-v1.", ".db"};
constexpr Pattern kBundle{"", ".bundle"};
constexpr Pattern kPublished{"published-v2.", ".bundle"};
constexpr Pattern kOldPublished{"published-v1.", ".bundle"};
constexpr Pattern kDraft{".stoker-", ".tmp"};

std::string random_hex() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
}

}  // namespace

fs::path store_name(std::int64_t generation) { return kStore.around(std::to_string(generation)); }
fs::path new_published_name() { return kPublished.around(random_hex()); }
fs::path new_draft_name() { return kDraft.around(random_hex()); }

bool is_published(const fs::path& file) {
  return is_published_now(file) || !kOldPublished.middle_of(file.filename().native()).empty();
}

bool is_published_now(const fs::path& file) {
  return !kPublished.middle_of(file.filename().native()).empty();
}

bool is_current_store(const fs::path& file) {
  return kStore.generation_of(file.filename().native()) != 0;
}

Listing list_directory(const fs::path& directory) {
  const auto failure = [&] {
    return StoreError(fmt::format("cannot list {}: {}", directory.string(), error_text(errno)));
  };
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(directory.c_str()), ::closedir);
  if (!stream && (errno == ENOENT || errno == ENOTDIR)) return {};
  if (!stream) throw failure();

  Listing listing;
  while (true) {
    errno = 0;
    const dirent* item = ::readdir(stream.get());
    if (item == nullptr && errno != 0) throw failure();
    if (item == nullptr) break;
    const std::string_view name = item->d_name;
    if (const std::int64_t generation = kStore.generation_of(name)) {
      listing.generations.push_back(generation);
    } else if (kOldStore.generation_of(name) != 0) {
      listing.old_stores.push_back(directory / name);
    } else if (!kDraft.middle_of(name).empty()) {
      listing.drafts.push_back(directory / name);
    } else if (!name.starts_with('.') && !kBundle.middle_of(name).empty()) {
      // A hidden one is a copy in progress, or the "._" file that macOS puts beside the real one.
      listing.bundles.push_back(directory / name);
    }
  }
  std::ranges::sort(listing.generations);
  std::ranges::sort(listing.old_stores, {}, [](const fs::path& file) {
    return kOldStore.generation_of(file.filename().native());
  });
  std::ranges::sort(listing.bundles);
  return listing;
}

}  // namespace stoker::cache
