#include "tools/cli/request.hpp"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <map>
#include <set>

#include <stoker/runtime.hpp>

#include "base/text.hpp"
#include "tools/virtual_gpu/card.hpp"

namespace stoker::cli {
namespace {

// Splits each NAME=VALUE. A word without "=" takes `bare`, if there is one.
TextValues read_pairs(const std::vector<std::string>& words, std::string_view form,
                      const char* bare = nullptr) {
  TextValues pairs;
  std::set<std::string> names;
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    const bool is_bare = equals == std::string::npos;
    if (equals == 0 || (!bare && (is_bare || equals + 1 == word.size()))) {
      throw UsageError(fmt::format("expected {}, got '{}'", form, word));
    }
    std::string name = word.substr(0, equals);
    if (!names.insert(name).second) throw UsageError(fmt::format("'{}' is given twice", name));
    pairs.emplace_back(std::move(name), is_bare ? bare : word.substr(equals + 1));
  }
  return pairs;
}

std::int64_t read_count(std::string_view option, const std::string& text) {
  const std::int64_t count = parse_integer(text).value_or(0);
  if (count >= 1) return count;
  throw UsageError(fmt::format("{} takes a whole number of 1 or more, got '{}'", option, text));
}

// The commands and their options, bound to one Request.
class Grammar {
 public:
  explicit Grammar(Request& request) : request_(request) {
    app_.footer(
        "Example:\n  stoker run rmsnorm\n\nEach command has its own --help. Exit status: 0 done, "
        "1 failed, 2 wrong usage.");
    app_.add_flag("--version", version_, "Print the version and exit");
    add_common_options(app_);
    add_kernel_commands();
    add_tune_command();
    add_check_commands();
    add_cache_commands();
    add_exec_command();

    add_text(command(app_, "templates", Command::templates, "List the templates, or describe one",
                     "stoker templates rmsnorm"),
             "TEMPLATE", "", request_.template_name, "A built-in's name or a directory");
    command(app_, "env", Command::env, "Show each setting, its value and where that came from",
            "STOKER_JIT_JOBS=4 stoker env");
    add_text(
        command(app_, "doctor", Command::doctor,
                "Check the compilers, drivers, devices, store and remote tier", "stoker doctor"),
        "--save-profile", "FILE", request_.file,
        "Also save what the first GPU's driver says, for 'prewarm --gpu FILE'");
    add_text(command(app_, "keygen", Command::keygen, "Make a key pair for signing kernels",
                     "stoker keygen fleet.key"),
             "FILE", "", request_.file,
             "The secret key's file, by default stoker.key. FILE.pub gets the public key");
  }

  void parse(std::span<char* const> words) {
    try {
      app_.parse(std::vector<std::string>(words.rbegin(), words.rend()));
      if (ids_[&chosen()] == Command::exec) check_exec();
      if (ids_[&chosen()] == Command::prewarm) check_virtual_gpu();
      refuse_leftovers();
      finish();
    } catch (const CLI::CallForHelp&) {
      request_.command = Command::help;
      request_.help = chosen().help(path_of(chosen().get_parent()));
    } catch (const CLI::ParseError& error) {
      fail(error.what());
    } catch (const UsageError& error) {
      fail(error.what());
    }
  }

 private:
  void add_common_options(CLI::App& app) {
    app.allow_extras();  // refuse_leftovers() gives better messages than CLI11.
    app.require_subcommand(0, 1);
    app.add_flag("--json")->description("Print the result, or the failure, as one JSON object");
    add_text(app, "--cache-dir", "DIR", request_.cache_dir, "The store; overrides CACHE_DIR");
  }

  CLI::App& command(CLI::App& parent, const char* name, Command id, const char* summary,
                    std::string_view example) {
    CLI::App& app = *parent.add_subcommand(name, summary);
    app.footer(fmt::format("Example:\n  {}", example));
    add_common_options(app);
    ids_[&app] = id;
    return app;
  }

  // An empty value is most often a shell variable that was never set.
  static CLI::Option* not_empty(CLI::Option* option, const char* placeholder) {
    return option->type_name(placeholder)->check([](const std::string& value) {
      return std::string(value.empty() ? "the value is empty" : "");
    });
  }

  static CLI::Option* add_text(CLI::App& app, const char* name, const char* placeholder,
                               std::string& text, const char* help) {
    return not_empty(app.add_option(name, text, help), placeholder);
  }

  // Takes one word each time it appears, as it is.
  static void add_repeated(CLI::App& app, const char* name, const char* placeholder,
                           std::vector<std::string>& texts, std::string_view help) {
    const auto keep = [&texts](const CLI::results_t& results) {
      texts = results;
      return true;
    };
    not_empty(app.add_option(name, keep, fmt::format("{}; may be repeated", help)), placeholder)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  void add_include_dirs(CLI::App& app) {
    add_repeated(app, "-I,--include", "DIR", request_.include_dirs,
                 "A directory of headers, searched before INCLUDE_PATH");
  }

  void add_device_model(CLI::App& app) {
    add_text(app, "--device-model", "NAME", request_.device_model,
             "The device model whose tuned kernels to use, or 'none'; by default the device's");
  }

  void add_kernel(CLI::App& app) {
    add_text(app, "TEMPLATE", "", request_.template_name, "A built-in's name or a directory");
    app.add_option("VALUES", values_, "Params, dims and scalars")->type_name("NAME=VALUE");
    add_text(app, "--target", "T", target_,
             "What to compile for, such as sm_90a or host; by default the device's target");
    add_include_dirs(app);
    add_device_model(app);
  }

  void add_kernel_or_source(CLI::App& app) {
    add_kernel(app);
    add_text(app, "--source", "FILE", request_.source, "A source file, in place of a template");
    add_source_options(app);
  }

  void add_source_options(CLI::App& app) {
    add_text(app, "--entry", "EXPR", request_.entry, "The file's kernel: a name or 'name<4>'");
    add_repeated(app, "-D,--define", "NAME[=VALUE]", defines_, "A macro");
    add_repeated(app, "--flag", "FLAG", request_.flags, "A compiler flag");
  }

  void add_kernel_commands() {
    CLI::App& run = command(app_, "run", Command::run, "Run a template's kernel on .npy tensors",
                            "stoker run rmsnorm dtype=bf16 rows=8 cols=7168\n"
                            "  stoker run rmsnorm --in x=x.npy --out y=y.npy");
    add_kernel(run);
    add_repeated(run, "--in", "NAME=FILE", inputs_, "Read an input from a .npy file");
    add_repeated(run, "--out", "NAME=FILE", outputs_, "Save an output as a .npy file");

    add_kernel(command(app_, "render", Command::render, "Print what a template gives the compiler",
                       "stoker render rmsnorm dtype=bf16 cols=7168 --target sm_90a"));

    CLI::App& compile =
        command(app_, "compile", Command::compile, "Compile one kernel into the store",
                "stoker compile rmsnorm dtype=bf16 cols=7168 --target sm_90a -o norm.cubin\n"
                "  stoker compile --source fill.cu --entry 'fill<float>' --target sm_90a");
    add_kernel_or_source(compile);
    add_text(compile, "-o,--output", "FILE", request_.file, "Also save the binary here");

    add_prewarm_command();

    add_kernel_or_source(command(app_, "why", Command::why,
                                 "Say whether a kernel would hit, and if not, what differs",
                                 "stoker why rmsnorm dtype=bf16 cols=7168 --target sm_90a"));
  }

  // These options mean nothing without --model.
  void add_model(CLI::App& app) {
    Plan::Model& model = request_.model;
    CLI::Option* config =
        add_text(app, "--model", "CONFIG", model.config,
                 "Plan the kernels that one rank needs for this Hugging Face config.json");
    const auto add_number = [&](const char* name, std::int64_t& number, const char* help) {
      const auto keep = [name, &number](const std::string& text) {
        number = read_count(name, text);
      };
      app.add_option_function<std::string>(name, keep, help)->type_name("N")->needs(config);
    };
    add_number("--tp", model.tp, "Tensor-parallel size; by default 1");
    add_number("--ep", model.ep, "Expert-parallel size; by default 1");
    add_number("--dp", model.dp,
               "Data-parallel attention groups among the --tp ranks; by default 1");
    add_number("--max-tokens", model.max_tokens, "The most tokens in a step; by default 16384");
    add_number("--max-context", model.max_context, "The longest sequence; by default the config's");
    add_text(app, "--dtype", "DTYPE", model.dtype,
             "The activations' dtype; by default the config's")
        ->needs(config);
    add_repeated(app, "--template", "TEMPLATE", model.templates,
                 "A template or a directory of them, in place of the built-ins and TEMPLATE_PATH");
    app.get_option("--template")->needs(config);
    add_repeated(app, "--device", "FACT=N", facts_,
                 "A fact of the device to plan for, as in sm_count=132");
  }

  void add_prewarm_command() {
    CLI::App& prewarm = command(app_, "prewarm", Command::prewarm,
                                "Compile the kernels of an engine, a plan, a model or a history",
                                "stoker prewarm --gpu h100 --gpus 8 -- vllm serve MODEL "
                                "--tensor-parallel-size 8 --load-format dummy\n  "
                                "stoker prewarm plan.json --target sm_90a -j 8\n"
                                "  stoker prewarm plan.json --target sm_90a --check\n"
                                "  stoker prewarm --model config.json --tp 8 --target sm_90a "
                                "--device sm_count=132 --emit-plan\n"
                                "  stoker prewarm --history last-release.bundle");
    add_text(prewarm, "PLAN", "", request_.plan, "A plan in JSON or JSON Lines");
    add_model(prewarm);
    static constexpr const char* kOwnStore = "CACHE_DIR";
    const auto keep_history = [this](const CLI::results_t& results) {
      if (results.front().empty()) throw UsageError("--history: the value is empty");
      request_.history = Plan::History{results.front() == kOwnStore ? "" : results.front()};
      return true;
    };
    prewarm
        .add_option("--history", keep_history,
                    "Rebuild the kernels that a store or bundle has recorded")
        ->type_name("[STORE]")
        ->expected(0, 1)
        ->default_str(kOwnStore);
    CLI::Option* check =
        prewarm.add_flag("--check", request_.check_only,
                         "Compile nothing; name what is missing, and fail if any is");
    prewarm.add_flag("--emit-plan", request_.emit_plan, "Compile nothing; print the model's plan")
        ->excludes(check)
        ->excludes("--history");
    add_repeated(prewarm, "--target", "T", request_.targets, "A target that replaces the plan's");
    add_include_dirs(prewarm);
    add_device_model(prewarm);
    add_text(prewarm, "-j,--jobs", "N", jobs_,
             "Compilers at once; by default from cores and memory");
    add_virtual_gpu(prewarm);
  }

  void add_virtual_gpu(CLI::App& app) {
    CLI::Option* gpu = add_text(app, "--gpu", "NAME", request_.gpu,
                                "Run the command after -- on a virtual a100, h100, h200, h20 or "
                                "b200, or on a saved profile")
                           ->excludes("--model", "--history", "--emit-plan", "--target",
                                      "--include", "--device-model", "--device");
    const auto keep_count = [this](const std::string& text) {
      const std::int64_t count = read_count("--gpus", text);
      if (count > virtual_gpu::kMostGpus)
        throw UsageError(fmt::format("--gpus takes at most {}", virtual_gpu::kMostGpus));
      request_.gpus = static_cast<int>(count);
    };
    app.add_option_function<std::string>("--gpus", keep_count, "How many of them; by default 1")
        ->type_name("N")
        ->needs(gpu);
    app.add_flag("--sweep", request_.sweep,
                 "Once the server is ready, send it many prompt lengths and batch sizes")
        ->needs(gpu);
    app.add_option_function<std::string>(
           "--idle",
           [this](const std::string& text) {
             request_.idle = std::min<std::int64_t>(read_count("--idle", text), 1 << 30);
           },
           "Stop the command once no JIT has asked for this long; by default when it is ready")
        ->type_name("SECONDS")
        ->needs(gpu)
        ->excludes("--sweep");
    add_repeated(app, "--writable", "PATH", request_.writable,
                 "Leave in place what the command writes at or below this path");
    app.get_option("--writable")->needs(gpu);
    add_text(app, "--report", "FILE", request_.report, "Also write the summary as JSON")
        ->needs(gpu);
  }

  void check_virtual_gpu() const {
    if (request_.gpu.empty()) return;
    if (!request_.plan.empty() || request_.program.empty())
      throw UsageError("--gpu takes no plan, and expects a command after --");
    if (request_.json)
      throw UsageError("standard output belongs to the command; use --report FILE for JSON");
  }

  void add_tune_command() {
    CLI::App& tune =
        command(app_, "tune", Command::tune, "Time a template's variants, and keep the fastest",
                "stoker tune rmsnorm dtype=bf16 cols=512 rows=1,64\n"
                "  stoker tune --list");
    add_kernel(tune);
    add_text(tune, "-j,--jobs", "N", jobs_, "Compilers at once; by default from cores and memory");
    tune.add_option("--device", request_.device, "The device's ordinal")->type_name("N");
    tune.add_option_function<std::string>(
            "--timeout",
            [this](const std::string& text) { request_.timeout = read_count("--timeout", text); },
            "Drop a candidate that runs this long; by default 60 plus 20 times the default's trial")
        ->type_name("SECONDS");
    CLI::Option* values = tune.get_option("VALUES");
    values->description("Params, dims and scalars. A comma list tunes a shape for each value");
    CLI::Option* again =
        tune.add_flag("--again", request_.again, "Ignore the measurements of earlier runs");
    CLI::Option* list = tune.add_flag("--list", request_.list, "List the stored tuning results");
    list->excludes(values, again);
    tune.add_flag("--forget", request_.forget,
                  "Discard the template's tuning results, for every target")
        ->excludes(values, again, list, "--target", "--device-model");
  }

  void add_check_commands() {
    CLI::App& check =
        command(app_, "check", Command::check, "Find a kernel's mistakes, with no device",
                "stoker check rmsnorm dtype=bf16 cols=7168 --target dav-2201 --explain\n"
                "  stoker check plan.json --sarif > stoker.sarif\n"
                "  stoker check ./my_template --compile-commands");
    add_text(check, "TEMPLATE", "", request_.template_name,
             "A built-in's name, a directory or a plan");
    check.add_option("VALUES", values_, "Params, dims and scalars; by default the example's")
        ->type_name("NAME=VALUE");
    add_repeated(check, "--target", "T", request_.targets,
                 "A target to check for; by default sm_90a and each Ascend chip");
    add_include_dirs(check);
    add_text(check, "--source", "FILE", request_.source, "A source file, in place of a template");
    add_source_options(check);
    add_text(check, "-j,--jobs", "N", jobs_, "Parallel checks; by default from cores and memory");
    CLI::Option* explain = check.add_flag("--explain", request_.explain,
                                          "Also show the data flow and how full each memory is");
    CLI::Option* svg = add_text(check, "--svg", "FILE", request_.svg,
                                "Draw the Ascend chip with the paths in use");
    CLI::Option* sarif =
        check.add_flag("--sarif", request_.sarif, "Print the findings as SARIF 2.1.0")
            ->excludes(explain, "--json");
    CLI::Option* commands = check
                                .add_flag("--compile-commands", request_.compile_commands,
                                          "Check nothing; write compile_commands.json for clangd")
                                ->excludes(explain, svg, sarif);
    add_text(check, "-o,--output", "DIR", request_.file,
             "Where --compile-commands writes; by default the template's directory")
        ->needs(commands);

    CLI::App& draft =
        command(app_, "new", Command::draft, "Draft a template from a kernel's signature",
                "stoker new my_scale --from scale.cuh --entry scale");
    add_text(draft, "NAME", "", request_.template_name, "The directory to write template.json in")
        ->required();
    add_text(draft, "--from", "FILE", request_.source, "The kernel's source")->required();
    add_text(draft, "--target", "T", target_, "By default dav-3510 for a .asc file, else sm_90a");
    add_include_dirs(draft);
    add_source_options(draft);
  }

  void add_cache_commands() {
    CLI::App& cache = command(app_, "cache", Command::none,
                              "Inspect, clean and ship the stored kernels", "stoker cache ls");
    command(cache, "ls", Command::cache_ls, "List the kernels", "stoker cache ls");
    add_text(command(cache, "show", Command::cache_show,
                     "Show a key's source, inputs and compiler log", "stoker cache show 3fa94c"),
             "KEY", "", request_.key, "A key, or a unique prefix of one")
        ->required();
    command(cache, "stats", Command::cache_stats, "Count the kernels and their bytes",
            "stoker cache stats --json");
    command(cache, "verify", Command::cache_verify, "Read every entry, and remove damaged ones",
            "stoker cache verify");
    command(cache, "gc", Command::cache_gc, "Evict down to CACHE_MAX_SIZE, and free the space",
            "STOKER_JIT_CACHE_MAX_SIZE=1G stoker cache gc");
    command(cache, "clear", Command::cache_clear, "Remove every kernel from the writable store",
            "stoker cache clear");

    CLI::App& save = command(cache, "export", Command::cache_export, "Write kernels to a bundle",
                             "stoker cache export v3.bundle --plan plan.json --target sm_90a");
    add_text(save, "FILE", "", request_.file, "The bundle to write")->required();
    CLI::App& push =
        command(cache, "push", Command::cache_push, "Send kernels to a registry or to S3",
                "stoker cache push oci://registry.example/kernels:v3 --target sm_90a");
    add_text(push, "REF", "", request_.file, "oci://registry/name:tag or s3://bucket/key")
        ->required();
    for (CLI::App* app : {&save, &push}) {
      add_text(*app, "--plan", "PLAN", request_.plan, "Only this plan's kernels");
      add_model(*app);
      add_repeated(*app, "--target", "T", request_.targets, "Only this target's kernels");
      add_include_dirs(*app);
      add_device_model(*app);
    }
    add_text(command(cache, "pull", Command::cache_pull,
                     "Copy a bundle from a registry, S3 or a web server into the store",
                     "stoker cache pull oci://registry.example/kernels:v3"),
             "REF", "", request_.file,
             "oci://registry/name:tag, s3://bucket/key or https://host/path")
        ->required();

    add_text(command(cache, "import", Command::cache_import,
                     "Copy a bundle, or the sources in an engine's cache, into the store",
                     "stoker cache import v3.bundle"),
             "FILE", "", request_.file, "A bundle, or a DeepGEMM or DeepJIT cache directory")
        ->required();
  }

  void add_exec_command() {
    CLI::App& exec = command(app_, "exec", Command::exec,
                             "Run an unmodified engine, and cache what its JITs compile",
                             "stoker exec -- vllm serve MODEL --tensor-parallel-size 8");
    exec.add_option("COMMAND", undivided_, "The engine and its arguments, after --")->type_name("");
    CLI::Option* print =
        exec.add_flag("--print-env", request_.print_env,
                      "Run nothing: write lasting hooks, and print their variables");
    add_text(exec, "--report", "FILE", request_.report, "Also write the counts at exit as JSON")
        ->excludes(print);
    add_text(exec, "--hooks-dir", "DIR", request_.hooks_dir,
             "Where --print-env writes; by default ~/.local/share/stoker/hooks")
        ->needs(print);
  }

  void check_exec() const {
    if (!undivided_.empty())
      throw UsageError(
          fmt::format("put -- before the command: stoker exec -- {} ...", undivided_[0]));
    if (request_.print_env && !request_.program.empty())
      throw UsageError("--print-env runs no command");
    if (request_.print_env) return;
    if (request_.program.empty()) throw UsageError("expected -- COMMAND, or --print-env");
    if (request_.json)
      throw UsageError("standard output belongs to the command; use --report FILE for JSON");
  }

  const CLI::App& chosen() const {
    const CLI::App* app = &app_;
    while (!app->get_subcommands().empty()) app = app->get_subcommands().front();
    return *app;
  }

  static std::string path_of(const CLI::App* app) {
    return app ? std::string(trim(path_of(app->get_parent()) + " " + app->get_name())) : "";
  }

  static std::vector<std::string> commands_of(const CLI::App& app) {
    std::vector<std::string> names;
    for (const CLI::App* below : app.get_subcommands({})) names.push_back(below->get_name());
    return names;
  }

  [[noreturn]] void fail(std::string_view message) {
    request_.command = ids_[&chosen()];
    throw UsageError(fmt::format("{}\nSee '{} --help'.", message, path_of(&chosen())));
  }

  void refuse_leftovers() const {
    for (const std::string& word : app_.remaining(true)) {
      if (word == "--") continue;
      if (word.starts_with('-')) {
        std::vector<std::string> options;
        for (const CLI::Option* option : chosen().get_options()) {
          if (option->nonpositional()) options.push_back(option->get_name());
        }
        const bool takes_values = chosen().get_option_no_throw("VALUES") != nullptr;
        throw UsageError(unknown_name("option", split(word, '=').front(), options) +
                         (takes_values ? "\nA param, dim or scalar is written NAME=VALUE." : ""));
      }
      const std::vector<std::string> commands = commands_of(chosen());
      throw UsageError(commands.empty() ? fmt::format("unexpected argument '{}'", word)
                                        : unknown_name("command", word, commands));
    }
  }

  void finish() {
    request_.command = version_ ? Command::version : ids_[&chosen()];
    if (request_.command == Command::none) {
      throw UsageError("expected a command: " + join(commands_of(chosen()), ", "));
    }
    if (!version_ && !request_.list && chosen().get_option_no_throw("VALUES")) check_kernel();

    request_.values = read_pairs(values_, "NAME=VALUE");
    request_.defines = read_pairs(defines_, "-D NAME[=VALUE]", "1");
    request_.inputs = read_pairs(inputs_, "--in NAME=FILE");
    request_.outputs = read_pairs(outputs_, "--out NAME=FILE");
    if (!target_.empty()) request_.targets = {target_};
    if (!jobs_.empty()) request_.jobs = std::to_string(read_count("-j", jobs_));
    for (const auto& [name, text] : read_pairs(facts_, "--device FACT=N")) {
      const std::string fact = name.starts_with("device.") ? name.substr(name.find('.') + 1) : name;
      const auto value = parse_integer(text);
      if (!value || !is_identifier(fact)) {
        throw UsageError(fmt::format("expected --device FACT=N, got '{}={}'", name, text));
      }
      request_.facts["device." + fact] = *value;
    }
    if (request_.command == Command::prewarm && request_.plan.empty() &&
        request_.model.config.empty() && !request_.history && request_.gpu.empty()) {
      throw UsageError("expected a PLAN, --model or --history, or --gpu NAME -- COMMAND");
    }
  }

  void check_kernel() const {
    if (request_.source.empty()) {
      if (!request_.entry.empty()) throw UsageError("--entry needs --source");
      if (request_.template_name.empty() && !request_.compile_commands) {
        throw UsageError("expected a TEMPLATE; 'stoker templates' lists them");
      }
    } else if (!request_.template_name.empty()) {
      throw UsageError(
          fmt::format("--source takes no template or values, got '{}'", request_.template_name));
    }
  }

  Request& request_;
  CLI::App app_{"Renders, compiles, caches and runs GPU and NPU kernels.", "stoker"};
  std::map<const CLI::App*, Command> ids_;
  bool version_ = false;
  std::string target_;
  std::string jobs_;
  std::vector<std::string> undivided_;  // A command for `exec` that lacks the "--".
  std::vector<std::string> values_;
  std::vector<std::string> defines_;
  std::vector<std::string> facts_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
};

}  // namespace

void parse(std::span<char* const> words, Request& request) {
  // The words of the command that `exec` or `prewarm --gpu` runs are none of the grammar's
  // business.
  const auto divider = std::ranges::find(words, std::string_view("--"));
  const auto runs_command = [](std::string_view word) {
    return word == "exec" || word.starts_with("--gpu");
  };
  if (divider != words.end() && std::any_of(words.begin(), divider, runs_command)) {
    request.program.assign(divider + 1, words.end());
    words = {words.begin(), divider};
  }
  // Read ahead of the grammar, which stops at the first mistake.
  request.json = std::ranges::find(words, std::string_view("--json")) != words.end();
  Grammar(request).parse(words);
}

void add_flags_and_defines(Source& source, const Request& request) {
  source.flags.insert(source.flags.end(), request.flags.begin(), request.flags.end());
  const TextMap given(request.defines.begin(), request.defines.end());
  std::erase_if(source.defines, [&](const auto& define) { return given.contains(define.first); });
  source.defines.insert(source.defines.end(), request.defines.begin(), request.defines.end());
}

const std::string* find_value(const TextValues& values, std::string_view name) {
  const auto found = std::ranges::find(values, name, &TextValues::value_type::first);
  return found == values.end() ? nullptr : &found->second;
}

}  // namespace stoker::cli
