#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/reports.hpp>
#include <stoker/runtime.hpp>

#include "cache/mode.hpp"
#include "cache/remote/address.hpp"
#include "cache/signing/keys.hpp"

namespace stoker {

// A Runtime's settings, read once. The table in settings.cpp says what each means.
struct Settings {
  // Throws InputError for a bad value.
  explicit Settings(const RuntimeOptions& options);

  // An environment variable that is not a setting, such as CUDA_HOME. Empty if unset.
  std::string variable(std::string_view name) const;
  // The directories in a variable such as CPATH, where an empty part means the working directory.
  std::vector<std::string> directories_in(std::string_view name) const;
  // The variable that set a setting, for messages: "DG_JIT_NVCC_COMPILER" for "NVCC_COMPILER".
  std::string spelling(std::string_view setting) const;
  // Empty where there is no HOME.
  std::filesystem::path default_cache_dir() const;

  std::string backend;
  std::string target;
  std::string device_model;

  std::vector<std::filesystem::path> cache_dir;
  std::uint64_t cache_max_size = 0;
  cache::Mode cache_mode = cache::Mode::automatic;
  std::optional<cache::RemoteAddress> remote;
  cache::Keys keys;
  bool allow_http = false;
  std::vector<std::filesystem::path> template_path;
  std::vector<std::filesystem::path> include_path;

  OnMiss on_miss = OnMiss::compile;
  std::filesystem::path trace;

  bool use_nvrtc = false;
  std::string nvcc_compiler;
  std::string bisheng_compiler;
  std::string host_compiler;
  int cpp_standard = 0;
  int jobs = 0;  // 0: from the cores and the memory.
  std::chrono::seconds compile_timeout{};
  std::chrono::seconds launch_timeout{};
  std::chrono::seconds standby_time{};

  bool debug = false;
  bool print_compiler_command = false;
  bool print_load_time = false;
  bool ptxas_verbose = false;
  bool check_no_spills = false;
  bool check_no_local_memory = false;
  bool with_lineinfo = false;
  bool kernel_debug_info = false;
  bool dump_asm = false;
  bool dump_ptx = false;
  bool dump_sass = false;
  std::filesystem::path dump_dir;

  TextMap environment;
  std::vector<SettingInfo> listing;
  std::vector<std::string> warnings;  // About variables that look like settings but are unknown.
};

TextMap process_environment();

// Whether an environment variable can hold a secret that Stoker uses. No compiler may inherit it.
bool may_hold_secret(std::string_view variable);

}  // namespace stoker
