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
    is_debug_ = std::ranges::any_of(module_.statements(), [](const auto& statement) {
      return statement.text.starts_with(".target") && contains(statement.text, "debug");
    });
  }

  Part part(std::size_t index) const {
    const std::size_t kernel = kernels_[index];
    Part part{.symbol = std::string(symbols_[kernel].name)};
    const Symbols& needed = reach_.at(kernel);
    if (!is_debug_ && !code_may_differ(kernel) && !addresses_may_differ(kernel)) {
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

  // Unused data takes up its place in the constant banks all the same. Data that points at other
  // symbols would bring those along, so it goes; addresses_may_differ() allows for that.
  bool always_there(std::size_t symbol) const {
    return is_data(symbol) && origins_[symbol] == Origin::source && !is_slot(symbol) &&
           symbols_[symbol].uses.empty();
  }

  // Alone, a function is specialized for its only caller, a shared array moves into its only user,
  // and a variable that no other kernel writes may be folded.
  bool code_may_differ(std::size_t kernel) const {
    return std::ranges::any_of(reach_.at(kernel), [&](std::size_t symbol) {
      const auto kind = symbols_[symbol].kind;
      if (kind == extern_shared)
        return kernels_.size() > 1 && arrays_.alignment_may_vary(symbols_[symbol].name);
      const bool is_compilers_own =
          symbols_[symbol].name.starts_with("$str") || origins_[symbol] == Origin::math_table;
      return kind == entry || kind == function || kind == shared ||
             (kind == global && !is_compilers_own);
    });
  }

  // ptxas lays out the constants, and a table of the addresses of all globals and system calls, in
  // the order of their declarations. A kernel that uses either has offsets into them in its code,
  // so its part must declare just what a compile of that kernel alone would, in the same order.
  bool addresses_may_differ(std::size_t kernel) const {
    const Symbols& own = reach_.at(kernel);
    const bool uses_constants =
        std::ranges::any_of(own, [&](auto symbol) { return symbols_[symbol].kind == constant; });
    const bool uses_table =
        std::ranges::any_of(own, [&](auto symbol) { return origins_[symbol] >= Origin::string; });
    for (std::size_t symbol = 0; symbol < symbols_.size(); ++symbol) {
      const auto kind = symbols_[symbol].kind;
      if (is_slot(symbol) || always_there(symbol)) continue;
      if (origins_[symbol] >= Origin::string) {
        // What no kernel uses is there for another reason, which may hold for this kernel alone
        // too.
        const auto uses_it = [&](const auto& other) { return has(other.second, symbol); };
        if (uses_table && std::ranges::none_of(reach_, uses_it)) return true;
        continue;
      }
      if ((kind == constant && uses_constants) || (kind == global && uses_table)) return true;
      // A pointer to a function takes a place in the table.
      if (kind == constant && uses_table && !symbols_[symbol].uses.empty()) return true;
    }
    return uses_table && std::ranges::any_of(reach_, [&](const auto& other) {
             return other.first != kernel && disturbs_table(other.first, own);
           });
  }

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
    const std::size_t at = line.find("<entry ");
    if (!in_error || at == std::string_view::npos) continue;
    const std::string_view rest = line.substr(at + 7);
    const auto index =
        static_cast<std::size_t>(parse_integer(rest.substr(0, rest.find('>'))).value_or(0) - 1);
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
