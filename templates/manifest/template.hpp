#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <stoker/argument.hpp>
#include <stoker/plan.hpp>
#include <stoker/source.hpp>
#include <stoker/template_info.hpp>
#include <stoker/value.hpp>

#include "templates/manifest/tensor_map.hpp"

namespace stoker {
struct KernelOutline;
}

namespace stoker::templates {

enum class Section { cuda, ascend };

// How one back end reads a template.
struct Dialect {
  Section section;
  // What {{dtype}} renders as. Empty for a dtype that the back end lacks.
  std::string_view (*cpp_type)(DType);
};

// The values of one request: params first, then dims, scalars and facts. Only a Template reads it.
struct Scope {
  static constexpr std::size_t kSlots = 64;

  std::array<std::int64_t, kSlots> slots{};
  std::uint64_t bound = 0;      // One bit a slot.
  std::uint64_t defaulted = 0;  // The slots that specialize() filled.
  // One of the template's `steps`, from 1. With 0 it stands for the whole call.
  std::size_t step = 0;
};

// A call's arguments, checked and in the order of `args`. It borrows the call's structs.
struct PackedArguments {
  static constexpr std::size_t kCapacity = 64;

  std::size_t count = 0;
  std::array<const void*, kCapacity> pointers;
  std::array<std::uint32_t, kCapacity> sizes;
  std::array<std::uint64_t, kCapacity> storage;
  // For a tensor or struct, its place among the call's arguments. For one that `storage` alone
  // holds, such as a scalar, -1.
  std::array<std::int8_t, kCapacity> places;
  // For a tensor, the bytes that the kernel may touch. `storage` has its address.
  std::array<std::uint64_t, kCapacity> extents;
  // One bit for each tensor that is only read, and for each workspace of these two kinds that the
  // call needs. A persistent one has no address yet.
  std::uint64_t inputs = 0;
  std::uint64_t zeroed = 0;
  std::uint64_t persistent = 0;
};

// What one launch passes for one parameter of its kernel.
struct KernelParameter {
  enum class Kind : std::uint8_t { number, address, bytes, map };

  Kind kind;
  std::uint32_t size;
  std::size_t argument = 0;  // Among `args`, for all but a number.
  std::uint64_t number = 0;
  TensorMapShape map{};
};

struct Layer;
class Winners;

// A parsed template.json with its sources. Immutable and cheap to copy. Calls throw InputError.
// All that a call does, from bind() to parameter(), allocates nothing and compares names by hash.
class Template {
 public:
  // A path to a directory or to its template.json, or a bare name: a directory in `search_path`,
  // else a built-in, else a directory in the working one.
  static Template find(std::string_view name, std::span<const std::filesystem::path> search_path);
  // The names that find() takes without a path.
  static std::vector<std::string> names(std::span<const std::filesystem::path> search_path);

  const std::string& name() const;
  // What find() takes to reach this template from anywhere: a built-in's name, or a path.
  std::string location() const;
  TemplateInfo info() const;
  bool has_section(Section section) const;
  // The template with that section's own params and `require`. Scopes of one section mean nothing
  // to another. find() gives the first section's.
  Template on(Section section) const;

  // A scope with only the facts bound that the template uses. Copy it for each request.
  Scope scope(const Facts& facts) const;
  // Sets params, dims, scalars, facts and the step, and checks their limits. A value that is bound
  // already must agree, a fact aside.
  void bind(Scope& scope, Values values) const;
  // Binds what the arguments' dtypes and shapes name. `arguments` follow `args`, without the
  // scalars that are named like a param or dim; a scalar that no other follows directly may be
  // left out, and so may the last of the tensors that have an `if`.
  void infer(Scope& scope, std::span<const Argument> arguments) const;
  // Applies the params' defaults, then checks each `require` that the bound names decide. Then the
  // winner of tuning, if there is one, replaces defaults.
  void specialize(Scope& scope) const;
  // What tells one specialization from another: the params, and any fact in rendered text.
  std::span<const std::int64_t> params(const Scope& scope) const;
  // `base` with the params of `specialized`: where each launch of that kernel starts.
  Scope with_params(const Scope& base, const Scope& specialized) const;

  bool has_fallback() const;
  // `specialized` with the fallback's params: the fallback kernel's source and launch shape come
  // from it, while its arguments are packed from `specialized`. It is the same for all requests
  // that one fallback kernel serves, dims and scalars aside.
  Scope fallback(const Scope& specialized) const;

  // The kernels to compile for a specialization: one scope for each step that a call may run. For a
  // template without `steps`, or a scope that is of one step already, that is `specialized` itself.
  std::vector<Scope> steps(const Scope& specialized) const;
  // These two are 0 and empty for a template without `steps`.
  std::size_t step_count() const;
  std::string_view step_name(const Scope& scope) const;
  // Whether a call runs the scope's step.
  bool runs(const Scope& scope, Section section) const;

  // How many times a call launches the step's kernel, and which of those launches `scope` is for.
  int passes(const Scope& scope, Section section) const;
  void set_pass(Scope& scope, int pass) const;
  // Sets grid, block, shared_bytes and cluster, and the launch modes that the template asks for.
  void shape_launch(const Scope& scope, Section section, LaunchConfig& config) const;
  // Checks each argument against `args`, and converts scalars to their dtypes.
  void pack(const Scope& scope, std::span<const Argument> arguments, PackedArguments& packed) const;
  // Refuses a call in which a written tensor shares memory with another, unless the template allows
  // it. The three lists are PackedArguments' `storage`, `extents` and `places`.
  void check_overlaps(const std::uint64_t* addresses, const std::uint64_t* extents,
                      const std::int8_t* places, std::span<const Argument> arguments) const;
  // The parameters of a step's kernel, after pack(). `shaping` has the step, and is the scope that
  // the kernel was compiled from: `scope`, or its fallback.
  std::size_t parameter_count(const Scope& shaping, Section section) const;
  KernelParameter parameter(std::size_t index, const Scope& scope, const Scope& shaping,
                            Section section, std::span<const Argument> arguments,
                            const PackedArguments& packed) const;

  // The minimum size of each workspace that a caller passes, or 0 for one that this call leaves
  // out.
  std::vector<std::size_t> workspace_bytes(const Scope& scope) const;

  TextValues param_texts(const Scope& scope) const;
  // The text is the source file's own. The include directories are the template's, then
  // `include_dirs`. For a whole call of several steps, it is the first step's.
  Source render(const Scope& scope, const Dialect& dialect) const;

  // Fills what `values` and `tensors` leave open from the template's `example`.
  CallLayout layout(const Facts& facts, Values values, std::span<const NamedTensor> tensors) const;

  // Sets to 1 each dim that counts leading dimensions and has no value. Returns their slots.
  std::uint64_t bind_leading(Scope& scope) const;
  // Sets what `scope` leaves open and the template's `example` has.
  void bind_example(Scope& scope) const;
  // The arguments and launches of one of steps(), or of its fallback kernel. Of the dims and
  // scalars, only those of `given` count as fixed.
  KernelOutline outline(const Scope& specialized, const Scope& given, Section section,
                        bool is_fallback) const;

  // Takes each combination through the steps of a live call, and visits each distinct
  // specialization once, in order of first appearance. Returns the number of combinations. `poll`
  // is called every few milliseconds, and may throw to end a long walk.
  std::uint64_t enumerate(const Plan::Sweep& sweep, const Facts& facts,
                          const std::function<void(const Scope&)>& visit,
                          const std::function<void()>& poll = {}) const;

  // What the template's `layers` ask for to serve one layer of a model. The sweeps have no name.
  std::vector<Plan::Sweep> serve(const Layer& layer, const Facts& facts) const;
  bool declares_layers() const;

  // The values that the request gave, without those that defaults or the target supplied.
  TextValues inputs(const Scope& specialized) const;
  // The specialization that a recorded request gives today, or why it is refused. `params` are
  // those that it gave when recorded. Throws only for a fact that `facts` lacks.
  std::variant<Scope, std::string> replay(const TextValues& inputs, const TextValues& params,
                                          const Facts& facts) const;

  // The same template, with tuned values for specialize() and enumerate().
  Template with_winners(std::shared_ptr<const Winners> winners) const;
  // Visits each winner that replaces the defaults of `usual` for some dims.
  void for_each_winner(const Scope& usual, const std::function<void(const Scope&)>& visit) const;

  struct Definition;
  const Definition& definition() const { return *definition_; }

 private:
  using Definitions = std::array<std::shared_ptr<const Definition>, 2>;

  explicit Template(Definitions by_section);

  void apply_defaults(Scope& scope) const;

  Definitions by_section_;  // Null for a section that the template lacks.
  std::shared_ptr<const Definition> definition_;
  std::shared_ptr<const Winners> winners_;
};

// Reads a plan in JSON or JSON Lines. The result's paths are absolute. Throws InputError.
Plan read_plan(const std::filesystem::path& file);
// The same from text, whose paths are relative to the working directory.
Plan parse_plan(std::string_view text);
std::string plan_to_json(const Plan& plan);

}  // namespace stoker::templates
