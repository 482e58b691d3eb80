#include "tools/check/clang/files.hpp"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <filesystem>

#include "base/embedded.hpp"
#include "base/text.hpp"
#include "tools/check/clang/words.hpp"

namespace stoker::check {
namespace {

using namespace clang;

void add_file(llvm::vfs::InMemoryFileSystem& files, const std::string& path,
              std::string_view text) {
  files.addFile(path, 0, llvm::MemoryBuffer::getMemBufferCopy(text, path));
}

llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem> overlay_for(const Job& job,
                                                            const std::string& missing) {
  const auto memory = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  std::string entries;
  for (std::size_t i = 0; i < job.kernels.size() && !job.kernels[i].source.entry.empty(); ++i) {
    entries += "void* " + (kEntryVariable + std::to_string(i)) + " = (void*)&" +
               replace_all(job.kernels[i].source.entry, "\n", " ") + ";\n";
  }
  add_file(*memory, kEntriesFile, entries);
  add_file(*memory, kMissingFile, missing);
  add_file(*memory, job.file,
           job.kernels.front().source.text + "\n\n#include \"" + kEntriesFile + "\"\n");
  for (const EmbeddedFile& file : embedded_files()) {
    const std::string path = std::string(kEmbeddedRoot) + "/" + std::string(file.path);
    if (path != job.file) add_file(*memory, path, file.bytes);
  }
  const auto both =
      llvm::makeIntrusiveRefCnt<llvm::vfs::OverlayFileSystem>(llvm::vfs::getRealFileSystem());
  both->pushOverlay(memory);
  return both;
}

std::string without_launches(const std::string& text) {
  std::string result = text;
  const std::vector<Word> words = words_of(text);
  std::size_t first = 0;  // Of an open launch, which a kernel's name comes before.
  for (std::size_t i = 1; i + 1 < words.size(); ++i) {
    if (words[i].kind == tok::semi) first = 0;
    if (words[i].kind == tok::lesslessless && words[i - 1].text != "operator") first = i;
    if (first == 0 || words[i].kind != tok::greatergreatergreater ||
        words[i + 1].kind != tok::l_paren) {
      continue;
    }
    for (const Word& word : Words(words).subspan(first, i + 1 - first)) {
      // A token in a macro may start with the backslash that ends the line before.
      const std::size_t kept = word.text.find_last_of('\n') + 1;
      result.replace(word.offset + kept, word.text.size() - kept, word.text.size() - kept, ' ');
    }
    first = 0;
  }
  return result;
}

// A file with other text of the same size.
class ChangedFile final : public llvm::vfs::File {
 public:
  ChangedFile(std::unique_ptr<File> file, std::string text)
      : file_(std::move(file)), text_(std::move(text)) {}

  llvm::ErrorOr<llvm::vfs::Status> status() override { return file_->status(); }
  llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>> getBuffer(const llvm::Twine& name, int64_t,
                                                               bool, bool) override {
    return llvm::MemoryBuffer::getMemBufferCopy(text_, name);
  }
  std::error_code close() override { return file_->close(); }

 private:
  std::unique_ptr<File> file_;
  std::string text_;
};

}  // namespace

Files::Files(const Job& job, const std::string& missing, std::vector<Blank> blanks)
    : ProxyFileSystem(overlay_for(job, missing)),
      blanks_launches_(job.headers == Headers::ascend),
      blanks_(std::move(blanks)) {}

llvm::ErrorOr<std::unique_ptr<llvm::vfs::File>> Files::openFileForRead(const llvm::Twine& path) {
  auto file = ProxyFileSystem::openFileForRead(path);
  if (!file || !blanks_launches_) return file;
  const auto buffer = (*file)->getBuffer(path);
  if (!buffer) return file;
  std::string text = (*buffer)->getBuffer().str();
  const std::string name = std::filesystem::path(path.str()).lexically_normal();
  if (contains(text, "<<<")) text = without_launches(text);
  for (const Blank& blank : blanks_) {
    if (blank.file != name || blank.end > text.size()) continue;
    std::replace_if(
        &text[blank.begin], &text[blank.end],
        [](char character) { return !llvm::isSpace(character); }, ' ');
  }
  if (text != (*buffer)->getBuffer()) originals_[name] = (*buffer)->getBuffer();
  return std::make_unique<ChangedFile>(std::move(*file), std::move(text));
}

const std::string* Files::original_of(const std::string& file) const {
  const auto found = originals_.find(file);
  return found == originals_.end() ? nullptr : &found->second;
}

}  // namespace stoker::check
