#include "runtime/backends/cuda/ptx_cutter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/demangle.hpp"
#include "base/text.hpp"
#include "runtime/backends/cuda/ptx_module.hpp"

namespace stoker::backends::cuda {
namespace {

using Part = compile::Translation::Part;
using Symbols = std::vector<std::size_t>;
using enum PtxModule::Kind;

constexpr std::string_view kSlot = "stoker_slot_";

bool has(const Symbols& symbols, std::size_t symbol) {
  return std::ranges::find(symbols, symbol) != symbols.end();
}

// The index of the first entry that the text points at, or a number past any.
std::size_t slot_named_in(std::string_view text) {
  const std::size_t at = text.find("<entry ");
  const std::string_view rest = at == std::string_view::npos ? "" : text.substr(at + 7);
  return static_cast<std::size_t>(parse_integer(rest.substr(0, rest.find('>'))).value_or(0) - 1);
}

// Names with internal linkage hold a hash of the source's path, which is a new one each time.
void erase_path_hashes(std::string& ptx) {
  for (const std::string_view marker : {"_INTERNAL_", "_GLOBAL__N__"}) {
    for (std::size_t at = 0; (at = ptx.find(marker, at)) != std::string::npos;) {
      at += marker.size();
      if (ptx.find_first_not_of("0123456789abcdef", at) == at + 8 && ptx[at + 8] == '_')
        ptx.replace(at, 8, 8, '0');
    }
  }
}

// Numbers labels and strings from zero, since the compiler's numbers tell the place in the batch.
class Renumbering {
 public:
  void append(std::string_view token, std::string& text) {
    if (token == "$str") token = "$str$";
    if (token[0] == '$' || token[0] == '_') {
      for (const std::string_view family : {"$L__BB", "$L__tmp", "$L__func_begin", "$L__func_end",
                                            "$L_brx_", "$str$", "__local_depot"}) {
        if (!token.starts_with(family)) continue;
        const std::size_t end =
            std::min(token.find_first_not_of("0123456789", family.size()), token.size());
        auto& numbers = numbers_[family];
        const std::size_t number =
            numbers.emplace(token.substr(0, end), numbers.size()).first->second;
        text.append(family).append(std::to_string(number)).append(token.substr(end));
        return;
      }
    }
    text.append(token);
  }

 private:
  std::map<std::string_view, std::map<std::string_view, std::size_t>> numbers_;
};

// Why a module-scope symbol is in the module.
enum class Origin {
  source,    // It is there whichever kernels are compiled.
  instance,  // It comes with a template's instantiation, so perhaps with another kernel's.
  string,    // These last three the compiler adds for the code that uses them.
  math_table,
  system_call,
};

Origin origin_of(const PtxModule::Symbol& symbol) {
  if (symbol.kind == extern_function) return Origin::system_call;
  if (symbol.name.starts_with("$str") || symbol.name.starts_with("__unnamed_"))
    return Origin::string;
  if (symbol.name.starts_with("__cudart_")) return Origin::math_table;
  if (symbol.name.starts_with("_ZZ") || symbol.name.starts_with("__const") ||
      contains(symbol.name, "$"))
    return Origin::instance;
  if (!symbol.name.starts_with("_Z")) return Origin::source;
  const std::string name = demangled(std::string(symbol.name));
  return name == symbol.name || contains(name, "<") ? Origin::instance : Origin::source;
}

class Cutter {
 public:
  Cutter(std::string_view ptx, std::span<const std::string> entries,
         const DynamicSharedArrays& arrays)
      : arrays_(arrays), module_(ptx), symbols_(module_.symbols()) {
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const auto* slot = module_.find(fmt::format("{}{}", kSlot, i + 1));
      if (slot == nullptr || slot->uses.size() != 1 || symbols_[slot->uses[0]].kind != entry) {
        throw compile::BatchError(
            fmt::format("the entry {} is not a __global__ function", entries[i]), {i});
      }
      kernels_.push_back(slot->uses[0]);
      if (contains(entries[i], "<")) instantiated_.push_back(slot->uses[0]);
    }
    for (std::size_t i = 0; i < symbols_.size(); ++i) {
      origins_.push_back(origin_of(symbols_[i]));
      if (symbols_[i].kind == entry) reach_[i] = module_.reach(i);
    }
    for (std::size_t i = 0; i < symbols_.size(); ++i) {
      if (is_data(i) || symbols_[i].kind == extern_function)
        has_plain_data_ = has_plain_data_ && (is_slot(i) || always_there(i) || is_compilers_own(i));
    }
    is_debug_ = std::ranges::any_of(module_.statements(), [](const auto& statement) {
      return statement.text.starts_with(".target") && contains(statement.text, "debug");
    });
  }

  Part part(std::size_t index) const {
    const std::size_t kernel = kernels_[index];
    Part part{.symbol = std::string(symbols_[kernel].name)};
    const Symbols& needed = reach_.at(kernel);
    if (may_be_cut(kernel)) {
      part.code = print(kernel, [&](std::size_t symbol) {
        return symbol == kernel || has(needed, symbol) || always_there(symbol);
      });
    } else if (kernels_.size() == 1 && !is_debug_ &&
               std::ranges::count(origins_, Origin::system_call) < 2) {
      // Only the slot is foreign. The source's other kernels stay, since ptxas lays out its table
      // for all of them. But the slot has moved the kernel to the front, which would reorder
      // several system calls in that table, and debug sections name the slot itself.
      part.code = print(kernel, [&](std::size_t symbol) { return !is_slot(symbol); });
    } else {
      part.needs_solo = true;
    }
    return part;
  }

 private:
  bool is_slot(std::size_t symbol) const { return symbols_[symbol].name.starts_with(kSlot); }
  bool is_data(std::size_t symbol) const {
    return symbols_[symbol].kind == global || symbols_[symbol].kind == constant;
  }

  // A variable that every compile of the source has, whichever kernels it instantiates. It takes up
  // its place in the data sections even if it is unused.
  bool always_there(std::size_t symbol) const {
    return is_data(symbol) && origins_[symbol] == Origin::source && !is_slot(symbol) &&
           symbols_[symbol].uses.empty();
  }

  // A string, a math table or a function such as printf. It is there for the code that uses it.
  bool is_compilers_own(std::size_t symbol) const {
    return origins_[symbol] >= Origin::string &&
           std::ranges::any_of(reach_,
                               [&](const auto& other) { return has(other.second, symbol); });
  }

  // The allow-list. A kernel is cut out of a batch only if the module's data is of the two kinds
  // above, and all that the kernel refers to is:
  //   - a constant of the first kind;
  //   - something of the second kind, if no other kernel can have changed the order of those;
  //   - dynamic shared memory that the whole source declares in one way.
  // Anything else may differ when it is compiled alone: a function is specialized for its only
  // caller, a shared array moves into its only user, a variable that nobody writes is folded.
  bool may_be_cut(std::size_t kernel) const {
    const Symbols& own = reach_.at(kernel);
    return has_plain_data_ && !is_debug_ && std::ranges::all_of(own, [&](std::size_t symbol) {
             if (symbols_[symbol].kind == constant) return always_there(symbol);
             if (symbols_[symbol].kind == extern_shared)
               return kernels_.size() == 1 || arrays_.is_uniform(symbols_[symbol].name);
             // An assert's __unnamed_N is numbered through the whole batch.
             return is_compilers_own(symbol) && !symbols_[symbol].name.starts_with("__unnamed_") &&
                    std::ranges::none_of(reach_, [&](const auto& other) {
                      return other.first != kernel && disturbs_table(other.first, own);
                    });
           });
  }

  // ptxas lays out strings, and a table of their addresses, in the order of their declarations.
  // Whether another kernel adds to the table in a solo compile too, or may have set the order of
  // what both use.
  bool disturbs_table(std::size_t other, const Symbols& own) const {
    return std::ranges::any_of(
        std::array{Origin::string, Origin::math_table, Origin::system_call}, [&](Origin origin) {
          const Symbols mine = of_origin(own, origin);
          const Symbols theirs = of_origin(reach_.at(other), origin);
          if (mine == theirs) return false;
          if (!has(instantiated_, other)) return !theirs.empty();
          return mine.size() > 1 &&
                 std::ranges::any_of(mine, [&](auto symbol) { return has(theirs, symbol); });
        });
  }

  Symbols of_origin(Symbols symbols, Origin origin) const {
    std::erase_if(symbols, [&](std::size_t symbol) { return origins_[symbol] != origin; });
    return symbols;
  }

  template <typename Keep>
  std::string print(std::size_t kernel, Keep keep) const {
    std::string text;
    Renumbering renumbering;
    for (const PtxModule::Statement& statement : module_.statements()) {
      if (statement.symbol != statement.kNoSymbol && !keep(statement.symbol)) continue;
      // The slot made the compiler declare the kernel ahead.
      if (statement.symbol == kernel && statement.is_prototype && !is_named_by_kept(kernel, keep))
        continue;
      for (std::string_view rest = statement.text; !rest.empty();) {
        const std::string_view token = take_ptx_token(rest);
        if (is_ptx_comment(token)) {
          text += ' ';
        } else {
          renumbering.append(token, text);
        }
      }
      text += '\n';
    }
    return text;
  }

  template <typename Keep>
  bool is_named_by_kept(std::size_t kernel, Keep keep) const {
    for (std::size_t symbol = 0; symbol < symbols_.size(); ++symbol) {
      if (has(symbols_[symbol].uses, kernel) && keep(symbol)) return true;
    }
    return false;
  }

  const DynamicSharedArrays& arrays_;
  const PtxModule module_;
  const std::vector<PtxModule::Symbol>& symbols_;
  std::vector<Origin> origins_;
  Symbols kernels_;       // One for each entry of the batch.
  Symbols instantiated_;  // Those of them that are in the module only because of their slot.
  std::map<std::size_t, Symbols> reach_;  // For every kernel in the module.
  bool has_plain_data_ = true;
  bool is_debug_ = false;
};

}  // namespace

std::string slot_for(std::size_t index, const std::string& entry) {
  return fmt::format(
      "#line 1 \"<entry {0}>\"\nextern \"C\" {{ __device__ void* {1}{0} = (void*)&{2}; }}\n",
      index + 1, kSlot, entry);
}

std::string host_address_of(const std::string& entry) {
  // Under the slot's name, because the first external name goes into those with internal linkage.
  return fmt::format("extern \"C\" void* {}1() {{ return (void*)&{}; }}\n", kSlot, entry);
}

std::vector<std::size_t> slots_named_in(std::string_view messages, std::size_t count) {
  std::vector<std::size_t> named;
  bool in_error = false;  // A diagnostic runs on until the next one starts.
  for (const std::string_view line : split(messages, '\n')) {
    if (contains(line, "): error") || contains(line, "): warning"))
      in_error = contains(line, "): error");
    const std::size_t index = in_error ? slot_named_in(line) : count;
    if (index < count && !has(named, index)) named.push_back(index);
  }
  return named;
}

std::vector<Part> cut(std::string ptx, std::span<const std::string> entries,
                      const DynamicSharedArrays& arrays) {
  erase_path_hashes(ptx);
  if (entries.front().empty()) return {Part{.code = std::move(ptx)}};
  const Cutter cutter(ptx, entries, arrays);
  std::vector<Part> parts;
  parts.reserve(entries.size());
  for (std::size_t i = 0; i < entries.size(); ++i) parts.push_back(cutter.part(i));
  return parts;
}

}  // namespace stoker::backends::cuda
