#include "runtime/api/c/boundary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <string>

#include <stoker/error.hpp>
#include <stoker/tuning.hpp>

namespace stoker::capi {
namespace {

struct LastError {
  std::string owned;
  const char* text = "";
  int driver_code = 0;
};

thread_local LastError last_error;

stoker_status remember(stoker_status status, const char* message, int driver_code = 0) noexcept {
  last_error.driver_code = driver_code;
  try {
    last_error.text = last_error.owned.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_error.text = stoker_status_name(status);
  }
  return status;
}

std::size_t size_of(const void* theirs, std::string_view what) {
  // No struct will grow this far, so a larger size means that the caller did not set it.
  constexpr std::size_t kLargest = 4096;
  std::size_t size = 0;
  std::memcpy(&size, theirs, sizeof size);
  // Each struct ends on a whole word, so an older one never ends inside a field.
  if (size < sizeof size || size > kLargest || size % sizeof size != 0) {
    throw InputError(fmt::format("{0}.size is {1}; set it to sizeof({0})", what, size));
  }
  return size;
}

}  // namespace

stoker_status report_exception() noexcept {
  try {
    throw;
  } catch (const InputError& error) {
    return remember(STOKER_INPUT_ERROR, error.what());
  } catch (const ToolchainError& error) {
    return remember(STOKER_TOOLCHAIN_ERROR, error.what());
  } catch (const CompileError& error) {
    return remember(STOKER_COMPILE_ERROR, error.what());
  } catch (const DeviceLost& error) {
    return remember(STOKER_DEVICE_LOST, error.what(), error.code());
  } catch (const DriverError& error) {
    return remember(STOKER_DRIVER_ERROR, error.what(), error.code());
  } catch (const StoreError& error) {
    return remember(STOKER_STORE_ERROR, error.what());
  } catch (const MissError& error) {
    return remember(STOKER_MISS_ERROR, error.what());
  } catch (const Timeout& error) {
    return remember(STOKER_TIMEOUT, error.what());
  } catch (const Cancelled& error) {
    return remember(STOKER_CANCELLED, error.what());
  } catch (const std::bad_alloc&) {
    return remember(STOKER_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return remember(STOKER_OTHER_ERROR, error.what());
  } catch (...) {
    return remember(STOKER_OTHER_ERROR, "a callback threw an exception of an unknown type");
  }
}

void refuse_null(std::string_view what) { throw InputError(fmt::format("{} is null", what)); }

char* new_text(std::string_view text) {
  char* copy = new char[text.size() + 1];
  *std::ranges::copy(text, copy).out = '\0';
  return copy;
}

void copy_from_caller(void* ours, std::size_t size, const void* theirs, std::string_view what) {
  const std::string_view bytes(static_cast<const char*>(theirs), size_of(theirs, what));
  if (bytes.find_first_not_of('\0', size) != std::string_view::npos) {
    throw InputError(
        fmt::format("{} sets a field that Stoker {} does not have; use a newer library", what,
                    stoker_version()));
  }
  std::memcpy(ours, theirs, std::min(size, bytes.size()));
}

void copy_to_caller(void* theirs, const void* ours, std::size_t size, std::string_view what) {
  const std::size_t room = size_of(theirs, what);
  std::memset(theirs, 0, room);
  std::memcpy(theirs, ours, std::min(size, room));
  std::memcpy(theirs, &room, sizeof room);
}

}  // namespace stoker::capi

const char* stoker_status_name(stoker_status status) {
  static constexpr std::array kNames = {
      "ok",           "input error",   "toolchain error", "compile error",
      "driver error", "store error",   "miss error",      "timeout",
      "cancelled",    "out of memory", "other error",     "device lost"};
  static_assert(kNames.size() == STOKER_DEVICE_LOST + 1);
  return status >= 0 && status <= STOKER_DEVICE_LOST ? kNames[status] : "unknown status";
}

const char* stoker_last_error() { return stoker::capi::last_error.text; }
int32_t stoker_last_driver_code() { return stoker::capi::last_error.driver_code; }
const char* stoker_version() { return STOKER_VERSION; }

void stoker_text_destroy(char* text) { delete[] text; }
