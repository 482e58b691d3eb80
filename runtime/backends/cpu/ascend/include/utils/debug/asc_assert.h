#pragma once

// CANN's assert also takes a message and its arguments. The model reports only the condition.

#include <assert.h>

#ifndef NDEBUG
#undef assert
#define assert(condition, ...) \
  (static_cast<bool>(condition) ? void() : __assert_fail(#condition, __FILE__, __LINE__, __func__))
#endif
