#pragma once

// What Clang is given to read.

#include <llvm/Support/VirtualFileSystem.h>

#include <map>
#include <string>
#include <vector>

#include "tools/check/common/job.hpp"

namespace stoker::check {

// It has one line for each kernel, which takes its address as the real compile does.
constexpr const char* kEntriesFile = "/<stoker>/entries";
constexpr const char* kEntryVariable = "stoker_entry_";
// Declares the functions that an earlier parse missed.
constexpr const char* kMissingFile = "/<stoker>/include/check/missing";

// A statement that Clang is not shown.
struct Blank {
  std::string file;
  std::size_t begin;
  std::size_t end;
  std::vector<std::string> names;  // Those in it.
};

// The disk, with Stoker's headers and the job's own text over it. In Ascend C, which Clang reads as
// C++, each <<<...>>> is blanked: that makes a launch a call, and keeps all lines and columns.
class Files final : public llvm::vfs::ProxyFileSystem {
 public:
  Files(const Job& job, const std::string& missing, std::vector<Blank> blanks);

  llvm::ErrorOr<std::unique_ptr<llvm::vfs::File>> openFileForRead(const llvm::Twine& path) override;

  // The text as written, or null if Clang sees just that.
  const std::string* original_of(const std::string& file) const;

 private:
  const bool blanks_launches_;
  const std::vector<Blank> blanks_;
  std::map<std::string, std::string> originals_;
};

}  // namespace stoker::check
