#pragma once

#include <span>
#include <string_view>

#include "templates/models/rank.hpp"

namespace stoker::templates {

struct Architecture {
  std::string_view class_name;  // As in a config's `architectures`.
  std::string_view model_type;
  // These add the layers of the two halves of a block.
  void (*attention)(Rank&);
  void (*feed_forward)(Rank&);

  void describe(Rank& rank) const;
};

std::span<const Architecture> architectures();

}  // namespace stoker::templates
