#include "runtime/backends/cpu/common/shared_object.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <span>
#include <string>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/fork.hpp"
#include "base/text.hpp"

namespace stoker::backends::cpu {
namespace {

[[noreturn]] void refuse(const std::string& cause) {
  throw DriverError("cannot load a kernel for the CPU: " + cause);
}

// Given a path that it has seen, dlopen() returns the object that it loaded then, and descriptor
// numbers are reused. So the path also encodes the file's inode, with "/" for a 0 bit and "./" for
// a 1. It names the process by its number, since a debugger would take "self" to mean itself.
std::string unique_path(const Descriptor& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) refuse(error_text(errno));
  std::error_code error;
  const fs::path process = fs::read_symlink("/proc/self", error);
  if (error) refuse("/proc/self: " + error.message());
  std::string path = "/proc/" + process.string() + "/fd/";
  for (auto bits = status.st_ino; bits != 0; bits /= 2) path += bits % 2 == 0 ? "/" : "./";
  return path + std::to_string(file.get());
}

}  // namespace

SharedObject::SharedObject(std::string_view binary) {
  const Descriptor file(::memfd_create("stoker-kernel", MFD_CLOEXEC));
  if (!file) refuse("memfd_create: " + error_text(errno));
  while (!binary.empty()) {
    const ssize_t written = ::write(file.get(), binary.data(), binary.size());
    if (written < 0 && errno != EINTR) refuse(error_text(errno));
    if (written > 0) binary.remove_prefix(written);
  }
  const ForkGuard guard;
  handle_ = ::dlopen(unique_path(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) refuse(::dlerror());
  link_map* map = nullptr;
  ::dlinfo(handle_, RTLD_DI_LINKMAP, &map);
  base_ = map->l_addr;

  const auto* header = static_cast<const ElfW(Ehdr)*>(at(0));
  for (const auto& segment :
       std::span(static_cast<const ElfW(Phdr)*>(at(header->e_phoff)), header->e_phnum)) {
    if (segment.p_type == PT_LOAD) image_bytes_ = segment.p_vaddr + segment.p_memsz;
    if (segment.p_type == PT_TLS) thread_local_bytes_ = segment.p_memsz;
  }
}

void* SharedObject::find(const char* symbol) const {
  const ForkGuard guard;
  return ::dlsym(handle_, symbol);
}

std::optional<Range> SharedObject::memory_at(std::uintptr_t address) const {
  void* thread_locals = nullptr;
  ::dlinfo(handle_, RTLD_DI_TLS_DATA, &thread_locals);
  for (const Range range : {Range::of(thread_locals, thread_locals ? thread_local_bytes_ : 0),
                            Range::of(at(0), image_bytes_), heap.around(address).first}) {
    if (range.holds({address, address + 1})) return range;
  }
  return std::nullopt;
}

SharedObject::~SharedObject() {
  const ForkGuard guard;
  ::dlclose(handle_);
}

}  // namespace stoker::backends::cpu
