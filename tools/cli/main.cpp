#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <new>

#include "base/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/exec/exec.hpp"
#include "tools/cli/exec/virtual_start.hpp"
#include "tools/common/signals.hpp"

namespace stoker::cli {
namespace {

Failure current_failure() {
  try {
    throw;
  } catch (const UsageError& error) {
    return {"usage", error.what()};
  } catch (const InputError& error) {
    return {"input", error.what()};
  } catch (const std::filesystem::filesystem_error& error) {
    return {"input", error.path1().string() + ": " + error.code().message()};
  } catch (const ToolchainError& error) {
    return {"toolchain", error.what()};
  } catch (const CompileError& error) {
    return {"compile", error.what()};
  } catch (const DriverError& error) {
    return {"driver", error.what()};
  } catch (const StoreError& error) {
    return {"store", error.what()};
  } catch (const MissError& error) {
    return {"miss", error.what()};
  } catch (const Cancelled& error) {
    return {"cancelled", error.what()};
  } catch (const std::bad_alloc&) {
    return {"other", "out of memory"};
  } catch (const std::exception& error) {
    return {"other", error.what()};
  }
}

int answer(std::span<char* const> words) {
  Console console;
  Request request;
  Outcome outcome;
  try {
    parse(words, request);
    if (request.command == Command::exec) return exec::run(request, console);
    if (!request.gpu.empty()) return exec::prewarm_on_virtual_gpu(request, console);
    end_on_signals();
    outcome = execute(request, console);
  } catch (const std::exception&) {
    outcome.failure = current_failure();
  }
  console.erase_bar();

  const std::string text =
      request.json ? to_json(request.command, outcome) : to_text(outcome.result);
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    outcome.failure = {"other", "cannot write the result: " + error_text(errno)};
  }
  if (!outcome.failure) return 0;
  console.say("error: " + outcome.failure->message);
  return outcome.failure->kind == "usage" ? 2 : 1;
}

}  // namespace
}  // namespace stoker::cli

int main(int argc, char** argv) { return stoker::cli::answer({argv + 1, argv + argc}); }
