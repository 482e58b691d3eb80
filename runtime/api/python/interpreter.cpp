#include "runtime/api/python/interpreter.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <future>
#include <mutex>
#include <string>

#include <stoker/error.hpp>
#include <stoker/tuning.hpp>

namespace stoker::python {
namespace {

// Whether this Python thread has let go of the GIL for the library. The stable ABI cannot tell.
thread_local bool has_released_gil = false;

PyThreadState* release_gil() {
  has_released_gil = true;
  return PyEval_SaveThread();
}

// Before 3.14, Python ends a thread that asks for the GIL during its exit by unwinding the stack,
// which C++ answers with terminate(). Such a thread sleeps instead, as it does from 3.14 on.
[[gnu::noinline]] void take_gil(PyThreadState* state) {
  struct Sleeper {
    bool is_unwinding = true;
    ~Sleeper() {
      if (!is_unwinding) return;
      for (;;) ::pause();
    }
  } sleeper;
  PyEval_RestoreThread(state);
  sleeper.is_unwinding = false;
  has_released_gil = false;
}

struct Mailbox {
  struct Letter {
    std::function<void()> action;
    std::thread::id recipient;
  };

  std::mutex mutex;
  std::deque<Letter> letters;
  bool is_scheduled = false;
  bool is_closed = false;
};

// Never destroyed, since the library's threads may post while the process exits.
Mailbox& mailbox() {
  static Mailbox* const box = [] {
    ::pthread_atfork([] { mailbox().mutex.lock(); }, [] { mailbox().mutex.unlock(); },
                     [] {
                       mailbox().letters.clear();  // The parent delivers them.
                       mailbox().is_scheduled = false;
                       mailbox().mutex.unlock();
                     });
    return new Mailbox;
  }();
  return *box;
}

std::function<void()> take_letter() {
  Mailbox& box = mailbox();
  const std::lock_guard lock(box.mutex);
  const auto letter = std::ranges::find_if(box.letters, [](const Mailbox::Letter& letter) {
    return letter.recipient == std::thread::id() || letter.recipient == std::this_thread::get_id();
  });
  std::function<void()> action;
  if (letter != box.letters.end()) {
    action = std::move(letter->action);
    box.letters.erase(letter);
  }
  detail::has_mail = !box.letters.empty();
  return action;
}

// A callback's own failure is reported, and does not fail the request. An interrupt does.
void deliver() {
  while (const auto action = take_letter()) {
    try {
      action();
    } catch (nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      error.discard_as_unraisable("a callback of stoker");
    }
  }
}

int deliver_between_bytecodes(void* /*unused*/) {
  {
    const std::lock_guard lock(mailbox().mutex);
    mailbox().is_scheduled = false;
  }
  try {
    deliver();
    return 0;
  } catch (...) {
    raise_current_exception();
    return -1;
  }
}

thread_local std::thread::id working_for;

template <typename... Details>
void raise(const char* type, const Error& error, const Details&... details) {
  try {
    const nb::object exception =
        package_attribute("errors", type)(text_to_python(error.what()), details...);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  } catch (nb::python_error& failure) {
    failure.restore();
  }
}

}  // namespace

WithoutGil::WithoutGil() : state_(release_gil()) {}
WithoutGil::~WithoutGil() { take_gil(state_); }

std::thread::id asking_thread() {
  return PyGILState_GetThisThreadState() != nullptr ? std::this_thread::get_id() : working_for;
}

void post(std::function<void()> letter, std::thread::id recipient) {
  Mailbox& box = mailbox();
  const std::lock_guard lock(box.mutex);
  if (box.is_closed) return;
  box.letters.push_back({std::move(letter), recipient});
  detail::has_mail = true;
  // No Python thread may be about to call the library.
  if (recipient == std::thread::id() && !box.is_scheduled)
    box.is_scheduled = Py_AddPendingCall(deliver_between_bytecodes, nullptr) == 0;
}

void close_mail() {
  {
    const std::lock_guard lock(mailbox().mutex);
    mailbox().is_closed = true;
  }
  deliver();
}

void poll() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  finish_call();
}

void detail::finish_call() {
  if (PyErr_Occurred() == nullptr) return deliver();
  nb::python_error interrupt;
  deliver();
  throw interrupt;  // NOLINT(misc-throw-by-value-catch-by-reference): it was fetched first.
}

void around_wait(const std::function<void(std::stop_token)>& work) {
  PyThreadState* const state = PyGILState_GetThisThreadState();
  if (state == nullptr) return work({});
  if (!has_released_gil) {
    const WithoutGil guard;
    return around_wait(work);
  }

  // Only this thread can run Python's signal handlers, so another does the work.
  std::promise<void> done;
  const std::future<void> future = done.get_future();
  std::jthread worker([&, asker = std::this_thread::get_id()](std::stop_token stop) {
    working_for = asker;
    work(std::move(stop));
    done.set_value();
  });
  while (future.wait_for(kPollTime) == std::future_status::timeout) {
    take_gil(state);
    try {
      if (PyErr_Occurred() == nullptr) poll();
    } catch (...) {
      raise_current_exception();
    }
    if (PyErr_Occurred() != nullptr) worker.request_stop();
    release_gil();
  }
  worker.join();  // Its destructor would stop the token.
}

void raise_current_exception() {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const ToolchainError& error) {
    raise("ToolchainError", error);
  } catch (const CompileError& error) {
    raise("CompileError", error);
  } catch (const DeviceLost& error) {
    raise("DeviceLost", error, error.code());
  } catch (const DriverError& error) {
    raise("DriverError", error, error.code());
  } catch (const StoreError& error) {
    raise("StoreError", error);
  } catch (const MissError& error) {
    raise("MissError", error);
  } catch (const Timeout& error) {
    raise("Timeout", error);
  } catch (const Cancelled& error) {
    raise("Cancelled", error);
  } catch (const Error& error) {
    raise("Error", error);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

nb::object package_attribute(const char* module, const char* name) {
  return nb::module_::import_((std::string("stoker.") + module).c_str()).attr(name);
}

std::string type_name_of(nb::handle object) {
  return nb::str(object.type().attr("__name__")).c_str();
}

nb::object text_to_python(std::string_view text) {
  PyObject* const result =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace stoker::python
