#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "templates/expression/expression.hpp"
#include "templates/manifest/template.hpp"

namespace stoker::templates {

// One call of a template, and the candidates for it. A param is tuned if it has a `tune` list and a
// default, and the call does not give it. Calls throw InputError.
class TuningSpace {
 public:
  // What `values` leave open comes from the template's `example`, tuned params aside.
  TuningSpace(const Template& untuned, const Facts& facts, Values values);

  const Template& untuned() const { return untuned_; }
  // The call as the defaults complete it.
  const Scope& usual() const { return usual_; }
  std::uint64_t given_slots() const { return given_; }

  // The dims, and the params that tuning cannot change.
  TextValues shape() const;
  // The same with facts and scalars: all that makes this space again.
  TextValues given() const;

  // The defaults' values, then every other combination of the `tune` lists.
  std::vector<TextValues> candidates() const;
  // A scope with only the candidate's values. They must still be in their `tune` lists.
  Scope read(const TextValues& candidate) const;
  // The call with a candidate's values, or with none, the defaults. Refuses one that fails a
  // `require`, or that would need other tensors than the defaults do.
  Scope with(const TextValues& candidate) const;
  // The launch shapes of a call, and the params that it passes as scalars. Two calls with the same
  // source and the same text here do the same work.
  std::string launch_text(const Scope& call, Section section) const;

 private:
  Template untuned_;
  Scope usual_;
  std::uint64_t given_;
  std::uint64_t tuned_;
};

// Sets of slots.
std::uint64_t param_slots(const Template::Definition& definition);
std::uint64_t dim_slots(const Template::Definition& definition);
// The params that can be tuned, and all whose defaults follow from those.
std::uint64_t steered_slots(const Template::Definition& definition);
// Among those that either binds.
std::uint64_t differing_slots(const Scope& a, const Scope& b);

// Visits the dtype, condition and sizes of each tensor but the workspaces.
void for_each_tensor_expression(const Template::Definition& definition,
                                const std::function<void(const Expression&)>& visit);

// It is undecided while a name that it depends on has no value.
enum class Verdict { no, undecided, yes };

// Whether both calls take the same tensors. Workspaces may differ, since a caller asks for theirs.
Verdict takes_same_arguments(const Template::Definition& definition, const Scope& a,
                             const Scope& b);

}  // namespace stoker::templates
