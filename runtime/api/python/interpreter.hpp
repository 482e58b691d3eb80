#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

// How the library and the interpreter share threads. The library's own threads never take the GIL,
// so no lock of theirs can deadlock with it, and they may outlive the interpreter. What they have
// to tell Python is posted as mail, and a Python thread delivers it.

namespace stoker::python {

namespace nb = nanobind;

// How long a waiting thread goes without looking for signals and mail.
inline constexpr std::chrono::milliseconds kPollTime{20};

class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

// The Python thread that the calling one works for. No thread, if it is one of the library's.
std::thread::id asking_thread();

// Has `letter` run under the GIL by `recipient`, or with none, by any Python thread. It may be
// destroyed without the GIL. Callable from any thread.
void post(std::function<void()> letter, std::thread::id recipient = {});
// Delivers what is there, and drops later mail. For the interpreter's exit.
void close_mail();

// Runs signal handlers and this thread's mail, and throws what they raise.
void poll();

// RuntimeOptions::around_wait. An interrupt stops `work`, and stays set as the thread's error.
void around_wait(const std::function<void(std::stop_token)>& work);

// Sets the Python error for the exception that is being handled.
void raise_current_exception();

namespace detail {
inline std::atomic<bool> has_mail = false;
void finish_call();
}  // namespace detail

// Ends every call into the library: delivers its mail, and throws if it was interrupted.
inline void finish_call() {
  if (detail::has_mail.load(std::memory_order_relaxed) || PyErr_Occurred() != nullptr)
    detail::finish_call();
}

// Makes a call into the library without the GIL.
template <typename Call>
auto blocking(Call&& call) {
  const auto released = [&] {
    try {
      const WithoutGil guard;
      return std::forward<Call>(call)();
    } catch (...) {
      finish_call();
      throw;
    }
  };
  if constexpr (std::is_void_v<decltype(call())>) {
    released();
    finish_call();
  } else {
    auto result = released();
    finish_call();
    return result;
  }
}

// An attribute of one of the package's Python modules, such as ("_interop", "export").
nb::object package_attribute(const char* module, const char* name);
// For messages, such as "list".
std::string type_name_of(nb::handle object);
// Bytes that are not UTF-8, as a compiler may print, are replaced.
nb::object text_to_python(std::string_view text);

}  // namespace stoker::python
