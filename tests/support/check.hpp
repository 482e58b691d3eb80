#pragma once

#include <doctest/doctest.h>

#include <ostream>
#include <string>
#include <string_view>

#include <stoker/error.hpp>

#include "tests/support/skip.hpp"

namespace stoker::test {

// The message of the E that `action` throws. Any other exception fails the test.
template <typename E = Error, typename Action>
std::string error_of(Action&& action) {
  try {
    action();
  } catch (const E& error) {
    return error.what();
  }
  return "<no error>";
}

}  // namespace stoker::test

#define CHECK_CONTAINS(text, part)                                                         \
  do {                                                                                     \
    const std::string whole_text = std::string().append(text);                             \
    const std::string wanted_part = std::string().append(part);                            \
    CHECK_MESSAGE(whole_text.find(wanted_part) != std::string::npos, "no \"", wanted_part, \
                  "\" in: ", whole_text);                                                  \
  } while (false)
