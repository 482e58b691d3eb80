#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <stoker/value.hpp>

namespace stoker::action {

// Puts today's paths into the text that a command wrote when its files were elsewhere.
class Relocation {
 public:
  void add_directory(const std::string& was, const std::string& is);
  void add_file(const std::string& was, const std::string& is);

  std::string messages(std::string_view text) const;
  // Rules for make. If `keep` is given, the prerequisites that it refuses are left out.
  std::string depfile(std::string_view text,
                      const std::function<bool(const std::string&)>& keep = {}) const;

 private:
  // The longest directory that `text` starts with, or null.
  const TextValues::value_type* directory_at(std::string_view text) const;
  std::string moved(const std::string& path) const;

  TextValues directories_;  // Each ends in a slash.
  TextValues files_;
  bool has_moved_ = false;
};

}  // namespace stoker::action
