#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/action/file_view.hpp"
#include "runtime/compile/headers/directives.hpp"
#include "runtime/compile/headers/header_list.hpp"
#include "runtime/compile/headers/search_path.hpp"
#include "runtime/compile/toolchain/toolchain.hpp"

namespace stoker::compile {

// Makes the header list of one compile. A compiler reports the files that it read, but neither what
// it sought in vain nor what the files held at the time. So the scan follows every directive before
// the compile, and the compiler's report then says which of them counted.
class HeaderScan {
 public:
  struct Result {
    HeaderList list;
    std::string problem;  // Why the compile's result must not be stored. Empty if it may be.
  };

  // Call it just before the compiler starts.
  HeaderScan(const Recipe& recipe, const CompilerInfo& probe, action::StampCache& stamps);

  // Call it once, when the compiler has ended.
  Result finish(const Translation& translation);

 private:
  struct File {
    Located place;
    Directives directives;
    bool is_late = false;                // First seen after the compile.
    std::optional<std::size_t> read_by;  // The lookup that lists it.
  };

  File& scan(const Located& place);
  void follow(const Directives& directives, const Located* includer);

  bool counts_as_read(const std::string& path);
  void list_directives(const Directives& directives, std::optional<std::size_t> includer);
  void list_lookup(const Directives::Header& header, std::optional<std::size_t> includer);
  void list_reachable();
  void list_unreached(const std::string& path);
  std::string find_problem();

  action::StampCache& stamps_;
  action::FileView view_;
  SearchPath path_;
  Directives source_;
  std::optional<Digest> names_;
  std::int64_t start_ = 0;
  bool compiled_ = false;
  std::map<std::pair<action::Stamp::Identity, action::Stamp::Identity>, File>
      files_;  // By file and directory.

  // The list in the making.
  std::optional<std::set<action::Stamp::Identity>> reported_;  // Unset: take every file as read.
  std::multimap<std::uint64_t, std::string> reported_by_size_;
  HeaderList list_;
  std::deque<std::optional<Located>> places_;  // One a lookup.
  std::size_t expanded_ = 0;
  std::set<std::tuple<Search, std::string, std::optional<std::size_t>>> listed_;
  std::set<action::Stamp::Identity> listed_files_;
  std::set<std::string> loose_names_;
  std::vector<std::optional<std::size_t>> user_files_;
  bool needs_names_ = false;
  bool has_incbin_ = false;
};

}  // namespace stoker::compile
