#pragma once

// What every C function does at its edge: it checks pointers, copies sized structs, and turns
// exceptions into statuses.

#include <cstddef>
#include <span>
#include <string_view>

#include <stoker/stoker.h>

namespace stoker::capi {

// Keeps the message of the exception being handled for stoker_last_error().
stoker_status report_exception() noexcept;

template <typename Body>
stoker_status guarded(const Body& body) noexcept {
  try {
    body();
    return STOKER_OK;
  } catch (...) {
    return report_exception();
  }
}

[[noreturn]] void refuse_null(std::string_view what);

// Throws InputError for null.
template <typename T>
T& need(T* pointer, std::string_view what) {
  if (pointer == nullptr) refuse_null(what);
  return *pointer;
}

template <typename T>
std::span<const T> array_of(const T* items, std::size_t count, std::string_view what) {
  if (items == nullptr && count != 0) refuse_null(what);
  return {items, count};
}

inline std::string_view text_of(const char* text) { return text != nullptr ? text : ""; }

// For stoker_text_destroy().
char* new_text(std::string_view text);

// These copy between a caller's struct, which may be older or newer, and ours of `size` bytes.
void copy_from_caller(void* ours, std::size_t size, const void* theirs, std::string_view what);
void copy_to_caller(void* theirs, const void* ours, std::size_t size, std::string_view what);

// What an older struct lacks is zero, and so is all of a null one. A newer one is refused if it
// uses a field that this version does not know.
template <typename T>
T read_sized(const T* theirs, std::string_view what) {
  T ours{};
  if (theirs != nullptr) copy_from_caller(&ours, sizeof ours, theirs, what);
  return ours;
}

}  // namespace stoker::capi
