#include "tools/check/common/job.hpp"

#include <cstring>
#include <type_traits>

#include <stoker/error.hpp>

namespace stoker::check {
namespace {

// Raise the last number when a field below changes.
constexpr std::string_view kFormat = "stoker-check " STOKER_VERSION " 1";

// Each type's fields, for both directions.
// clang-format off
void fields(auto& a, Place& x) { a(x.file, x.line, x.column, x.length, x.text); }
void fields(auto& a, Note& x) { a(x.place, x.message); }
void fields(auto& a, Finding& x) { a(x.severity, x.rule, x.place, x.message, x.notes); }
void fields(auto& a, Buffer& x) { a(x.name, x.address, x.count, x.bytes, x.place); }
void fields(auto& a, Fill& x) { a(x.memory, x.capacity, x.used, x.is_exact, x.buffers); }
void fields(auto& a, Move& x) { a(x.from, x.to, x.source, x.destination, x.call, x.pipe, x.place); }
void fields(auto& a, DataFlow& x) {
  a(x.arch, x.cube_cores, x.vector_cores, x.fills, x.moves, x.vector_work, x.cube_work);
}
void fields(auto& a, TypeShape& x) {
  a(x.spelling, x.kind, x.bytes, x.is_const, x.element, x.lanes, x.depends_on);
}
void fields(auto& a, Parameter& x) { a(x.name, x.type, x.place); }
void fields(auto& a, TemplateParameter& x) {
  a(x.name, x.kind, x.choices, x.has_default, x.default_value);
}
void fields(auto& a, SharedArray& x) { a(x.name, x.bytes, x.alignment, x.place); }
void fields(auto& a, Signature& x) {
  a(x.name, x.place, x.is_pattern, x.template_parameters, x.parameters, x.max_threads,
    x.max_threads_parameter, x.max_cluster_blocks, x.block, x.cluster, x.shared, x.cores);
}
void fields(auto& a, KernelReport& x) { a(x.name, x.target, x.signature, x.flow, x.findings); }
void fields(auto& a, Source& x) { a(x.text, x.entry, x.flags, x.include_dirs); }
void fields(auto& a, KernelOutline::Arg& x) {
  a(x.name, x.kind, x.access, x.dtype, x.size, x.value);
}
void fields(auto& a, KernelOutline& x) {
  a(x.name, x.target, x.section, x.facts, x.source, x.manifest, x.args, x.launches);
}
void fields(auto& a, Job& x) { a(x.kernels, x.headers, x.file, x.arguments, x.lists_kernels); }
// clang-format on

// Writes to `bytes`, or reads from `rest`.
template <bool kWrites>
struct Archive {
  template <typename... T>
  void operator()(T&... items) {
    (transfer(items), ...);
  }

  void raw(void* data, std::size_t size) {
    if constexpr (kWrites) {
      bytes.append(static_cast<const char*>(data), size);
    } else {
      expect(size);
      std::memcpy(data, rest.data(), size);
      rest.remove_prefix(size);
    }
  }

  void expect(std::size_t size) const {
    if (!kWrites && size > rest.size()) throw InputError("the checker's file is cut short");
  }

  void resize(auto& list) {
    std::size_t size = list.size();
    transfer(size);
    expect(size);
    list.resize(size);
  }

  template <typename T>
  void transfer(T& item) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      raw(&item, sizeof(T));
    } else {
      fields(*this, item);
    }
  }

  void transfer(std::string& text) {
    resize(text);
    raw(text.data(), text.size());
  }

  template <typename T>
  void transfer(std::vector<T>& list) {
    resize(list);
    for (T& item : list) transfer(item);
  }

  template <typename T>
  void transfer(std::optional<T>& item) {
    bool is_set = item.has_value();
    transfer(is_set);
    if (is_set) transfer(item ? *item : item.emplace());
  }

  void transfer(Facts& facts) {
    std::vector<std::pair<std::string, std::int64_t>> list(facts.begin(), facts.end());
    resize(list);
    for (auto& [name, value] : list) (*this)(name, value);
    facts.insert(list.begin(), list.end());
  }

  std::string bytes;
  std::string_view rest;
};

template <typename T>
std::string write(T item) {
  Archive<true> archive{.bytes = std::string(kFormat)};
  archive(item);
  return archive.bytes;
}

template <typename T>
T read(std::string_view bytes) {
  if (!bytes.starts_with(kFormat))
    throw InputError("stoker and stoker-check are of different versions; install them together");
  Archive<false> archive{.rest = bytes.substr(kFormat.size())};
  T item;
  archive(item);
  return item;
}

}  // namespace

std::string encode(const Job& job) { return write(job); }
std::string encode(const std::vector<KernelReport>& reports) { return write(reports); }
Job decode_job(std::string_view bytes) { return read<Job>(bytes); }
std::vector<KernelReport> decode_reports(std::string_view bytes) {
  return read<std::vector<KernelReport>>(bytes);
}

}  // namespace stoker::check
