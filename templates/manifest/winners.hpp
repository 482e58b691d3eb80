#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

#include "templates/manifest/template.hpp"
#include "templates/manifest/tuning_space.hpp"

namespace stoker::templates {

// What tuning has found for one template on one device model.
//
// A winner serves the calls that leave the same params open as its own did, and for which the
// defaults choose the same specialization. So it stays within the template's own bands of sizes,
// and is only ever combined with values that it was checked with. Among several, the one that was
// measured nearest to the call's dims serves.
class Winners {
 public:
  // `choice` is one of the space's candidates, or empty where the defaults won. Throws InputError.
  void add(const TuningSpace& space, const TextValues& choice);
  bool empty() const { return bands_.empty(); }
  // The slots that may decide about a winner, beyond those that defaults and `require` name.
  std::uint64_t uses() const { return uses_; }

  // In both, `usual` has its defaults, and `given` are the slots that were bound before that.

  // Puts the winner's values in, unless the template may refuse them for this call. Allocates
  // nothing.
  void apply(const Template::Definition& definition, Scope& usual, std::uint64_t given) const;
  // Visits all that apply() can make of `usual`, whatever the names that it lacks turn out to be.
  // With `any_dims`, also for other dims than its own.
  void for_each_outcome(const Template::Definition& definition, const Scope& usual,
                        std::uint64_t given, const std::function<void(const Scope&)>& visit,
                        bool any_dims = false) const;
  // The same for a plan. One that gives a tuned param which is not rendered, as it must to spare
  // itself the dims of that default, stands for all calls that differ only in such unrendered
  // params.
  void for_each_planned(const Template::Definition& definition, const Scope& usual,
                        std::uint64_t given, const std::function<void(const Scope&)>& visit) const;

 private:
  struct Point {
    Scope measured;  // With the defaults.
    Scope choice;
  };
  struct Band {
    std::uint64_t open;
    std::vector<Point> points;        // The largest first.
    std::uint64_t deciding_dims = 0;  // Those in which the points differ.

    const Point& nearest(const Scope& call) const;
  };

  const Band* band_of(const Template::Definition& definition, const Scope& usual,
                      std::uint64_t given) const;

  std::uint64_t steered_ = 0;
  std::uint64_t unrendered_ = 0;
  std::uint64_t uses_ = 0;
  std::unordered_multimap<std::size_t, Band> bands_;  // By a hash of the specialization.
};

}  // namespace stoker::templates
