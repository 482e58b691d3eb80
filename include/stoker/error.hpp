#pragma once

#include <stdexcept>
#include <string>

namespace stoker {

// Everything Stoker throws. what() is written for the operator: the cause, and what to do next.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A template, plan, value, argument, setting or file is wrong.
class InputError : public Error {
 public:
  using Error::Error;
};

// The compiler is missing, too old or cannot be started.
class ToolchainError : public Error {
 public:
  using Error::Error;
};

// The compiler rejected a kernel. what() includes the compiler's messages.
class CompileError : public Error {
 public:
  using Error::Error;
};

// The driver is missing, a load or launch failed, or a kernel faulted.
class DriverError : public Error {
 public:
  explicit DriverError(const std::string& message, int code = 0) : Error(message), code_(code) {}
  // The driver's own status, or 0 where it gave none.
  int code() const { return code_; }

 private:
  int code_;
};

// A file or the store cannot be read or written. A failing store never fails a request for a
// kernel.
class StoreError : public Error {
 public:
  using Error::Error;
};

// A kernel would have to be compiled, and the miss policy forbids that.
class MissError : public Error {
 public:
  using Error::Error;
};

// A future's deadline has passed.
class Timeout : public Error {
 public:
  using Error::Error;
};

// The work was cancelled.
class Cancelled : public Error {
 public:
  Cancelled() : Error("cancelled") {}
};

}  // namespace stoker
