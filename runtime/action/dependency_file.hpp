#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker::action {

// The files after the colon of the first rule, as `-MD` writes it for make.
std::vector<std::string> prerequisites(std::string_view rule);

}  // namespace stoker::action
