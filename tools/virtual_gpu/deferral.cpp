#include "tools/virtual_gpu/deferral.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "runtime/action/fields.hpp"
#include "runtime/jits/compile_command.hpp"

namespace stoker::virtual_gpu {

bool may_hold_placeholder(const fs::path& output, const Settings& settings) {
  const fs::path run = settings.variable(kDirectoryVariable);
  if (run.empty()) return false;
  // A link below the run's directory could lead to a cache that lasts.
  const fs::path real_output = fs::weakly_canonical(absolute_path(output));
  const auto holds_output = [&](const char* cache) {
    return jits::is_private(real_output, (fs::weakly_canonical(run) / "caches" / cache).native());
  };
  return std::ranges::any_of(std::array{"deep_gemm", "deep_jit", "flashinfer_deep_gemm"},
                             holds_output);
}

std::optional<std::string> kernel_named_in(std::string_view source) {
  const std::size_t address = source.rfind('&');
  if (address == std::string_view::npos) return std::nullopt;
  source.remove_prefix(address + 1);
  return std::string(source.substr(0, source.find(';')));
}

std::string placeholder_for(std::string_view source) {
  struct Tables {
    Elf64_Sym symbols[2];
    Elf64_Shdr sections[3];
  };
  const std::string taken = kernel_named_in(source).value_or("");
  std::string names = std::string(1, '\0') + "stoker_placeholder_";
  names.append(taken.begin(), std::ranges::find_if_not(taken, is_identifier_char));
  names.resize((names.size() / 8 + 1) * 8);

  const std::size_t tables_at = sizeof(Elf64_Ehdr) + names.size();
  const Elf64_Ehdr header = {
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_EXEC,
      .e_machine = EM_CUDA,
      .e_version = EV_CURRENT,
      .e_shoff = tables_at + sizeof(Tables::symbols),
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = 3,
      .e_shstrndx = 1};
  constexpr unsigned char kEntry = 0x10;
  const Tables tables = {
      .symbols = {{}, {1, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), kEntry, SHN_ABS}},
      .sections = {{},
                   {.sh_type = SHT_STRTAB, .sh_offset = sizeof header, .sh_size = names.size()},
                   {.sh_type = SHT_SYMTAB,
                    .sh_offset = tables_at,
                    .sh_size = sizeof(Tables::symbols),
                    .sh_link = 1,
                    .sh_info = 1,
                    .sh_entsize = sizeof(Elf64_Sym)}}};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + names +
         std::string(reinterpret_cast<const char*>(&tables), sizeof tables);
}

bool defer(const compile::Request& request, const fs::path& nvcc, const Settings& settings) {
  action::FieldWriter fields;
  fields("request", compile::Details{request}.serialize());
  fields("variable", TextValues{{"STOKER_JIT_NVCC_COMPILER", nvcc},
                                {"PATH", settings.variable("PATH")},
                                {"NVCC_CCBIN", settings.variable("NVCC_CCBIN")}});
  // A link appears whole, and only once.
  const fs::path run = settings.variable(kDirectoryVariable);
  const TempDirectory draft(run);
  write_file(draft / "request", fields.text());
  std::error_code error;
  fs::create_hard_link(draft / "request", run / kDeferredDirectory / request.local_key().hex(),
                       error);
  if (error && error != std::errc::file_exists)
    throw StoreError("cannot hand a compile to 'stoker prewarm': " + error.message());
  return !error;
}

Descriptor mark_call_in_progress(const Settings& settings) {
  const fs::path run = settings.variable(kDirectoryVariable);
  if (run.empty()) return Descriptor();
  Descriptor mark(::open((run / kDeferredDirectory).c_str(), O_RDONLY | O_CLOEXEC));
  ::flock(mark.get(), LOCK_SH);
  return mark;
}

bool has_call_in_progress(const fs::path& run) {
  const Descriptor mark(::open((run / kDeferredDirectory).c_str(), O_RDONLY | O_CLOEXEC));
  return ::flock(mark.get(), LOCK_EX | LOCK_NB) != 0;
}

Deferred read_deferred(const fs::path& file) {
  const std::string text = read_file(file);
  action::FieldReader fields(text);
  std::string details;
  Deferred deferred;
  fields("request", details);
  fields("variable", deferred.variables);
  deferred.request = compile::Details::parse(details).request;
  deferred.request.key = compile::key_of(deferred.request.recipe);
  return deferred;
}

}  // namespace stoker::virtual_gpu
