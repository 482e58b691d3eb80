#include "tools/check/clang/parse.hpp"

#include <clang/AST/ASTConsumer.h>
#include <clang/Basic/DiagnosticLex.h>
#include <clang/Basic/DiagnosticSema.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Tooling/Tooling.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/VirtualFileSystem.h>

#include <algorithm>

#include "base/text.hpp"
#include "templates/engine/embedded.hpp"
#include "tools/check/clang/lowering.hpp"
#include "tools/check/clang/signatures.hpp"
#include "tools/check/clang/unmodelled.hpp"

namespace stoker::check {
namespace {

using namespace clang;

// It has one line for each kernel, which takes its address as the real compile does.
constexpr const char* kEntriesFile = "/<stoker>/entries";
constexpr const char* kEntryVariable = "stoker_entry_";
constexpr std::size_t kMostNotes = 6;

constexpr std::string_view kCoreMacros[] = {
    "g_coreType",       "__DAV_CUBE__",      "__DAV_VEC__",
    "SPLIT_CORE_CUBE",  "SPLIT_CORE_VEC",    "__DAV_C220_CUBE__",
    "__DAV_C220_VEC__", "__DAV_C310_CUBE__", "__DAV_C310_VEC__"};

// The name or header that one of Clang's errors calls unknown.
struct UnknownName {
  std::string_view name;
  std::string_view scope;  // Empty unless the name is qualified or a member.
};

std::optional<UnknownName> unknown_name_in(std::string_view message) {
  constexpr std::string_view kOpenings[] = {"use of undeclared", "unknown type name",
                                            "no member named",   "no type named",
                                            "no template named", "no namespace named"};
  const auto opens = [&](std::string_view words) { return message.starts_with(words); };
  const std::vector<std::string_view> parts = split(message, '\'');
  if (parts.size() < 3 ||
      (std::ranges::none_of(kOpenings, opens) && !parts[2].starts_with(" file not found"))) {
    return std::nullopt;
  }
  const bool has_scope = parts.size() > 3 && (parts[2] == " in " || parts[2] == " in namespace ");
  return UnknownName{parts[1], has_scope ? parts[3] : std::string_view()};
}

// One run of Clang.
class Parser final : public DiagnosticConsumer {
 public:
  Parser(const Job& job, bool reads_libraries) : job_(job), reads_libraries_(reads_libraries) {}

  void begin(CompilerInstance& compiler) {
    sources_.emplace(job_, compiler.getSourceManager(), compiler.getLangOpts());
    shared_macro_ = compiler.getPreprocessor().getIdentifierInfo("__shared__");
  }

  void HandleDiagnostic(DiagnosticsEngine::Level level, const Diagnostic& diagnostic) override {
    llvm::SmallString<256> text;
    diagnostic.FormatDiagnostic(text);
    const SourceLocation location = sources_ ? diagnostic.getLocation() : SourceLocation();
    if (level == DiagnosticsEngine::Note) return add_note(location, text.str().str());
    takes_notes_ = level >= DiagnosticsEngine::Error;
    if (!takes_notes_) return;

    SourceFinding& added = parsed->findings.emplace_back();
    added.finding.message = text.str();
    origin_ = location.isValid() ? sources_->origin_of(location) : Origin::own;
    if (location.isValid()) added.finding.place = sources_->place_of(location);
    if (added.finding.place.file == kEntriesFile) {
      added.kernel = added.finding.place.line - 1;
      added.finding = {.rule = Rule::entry, .message = added.finding.message};
    } else if (const char* excuse = excuse_for(diagnostic, added.finding.message)) {
      added.finding.severity = Severity::unchecked;
      added.finding.message = excuse + added.finding.message;
    }
  }

  // Most of a CUDA parse would go to bodies that no check looks at.
  bool skips_body(const Decl& declaration) {
    const FunctionDecl* function = declaration.getAsFunction();
    if (function == nullptr) return false;
    if (is_kernel(*function)) {
      kernels_.push_back(function);
      return false;
    }
    switch (sources_->origin_of(function->getLocation())) {
      case Origin::own:  // Without a toolkit, a launch with <<<...>>> is no C++.
        return job_.headers != Headers::cuda_toolkit && !is_annotated(*function, "stoker.device");
      case Origin::library:
        return !reads_libraries_;
      case Origin::toolkit:  // CUB alone keeps shared memory in its functions.
        return !contains(sources_->file_of(function->getLocation()), "/cub/");
      default:
        return true;
    }
  }

  // A CUDA parse calls this millions of times.
  void saw_macro(const Token& name) {
    const IdentifierInfo* macro = name.getIdentifierInfo();
    if (job_.headers != Headers::ascend) {
      if (macro == shared_macro_ && sources_->origin_of(name.getLocation()) < Origin::toolkit)
        shared_keywords_.push_back(name.getLocation());
    } else if (std::ranges::count(kCoreMacros, std::string_view(macro->getName())) > 0) {
      parsed->depends_on_core |= sources_->origin_of(name.getLocation()) < Origin::toolkit;
    }
  }

  void read(ASTContext& ast) {
    Signatures signatures(ast, *sources_);
    Lowering lowering(ast, *sources_, parsed->program);
    for (const FunctionDecl* function : functions_of(ast, signatures)) {
      ParsedKernel& kernel = parsed->kernels.emplace_back();
      // An error in a template's body spoils the whole instantiation, but not its parameters.
      const auto is_spoilt = [](const Decl* one) { return one->isInvalidDecl(); };
      if (function == nullptr || llvm::any_of(function->parameters(), is_spoilt)) continue;
      kernel.signature = signatures.read(*function);
      kernel.is_defined = function->isDefined() || is_spoilt(function);
      kernel.has_body = function->hasBody() && !is_spoilt(function);
      kernel.is_kernel = is_kernel(*function);
      if (job_.headers == Headers::ascend && !kernel.signature->is_pattern)
        kernel.entry = lowering.entry_of(*function);
    }
    needs_second_run |= signatures.met_skipped_body() && has_shared_outside_kernels(ast);
    for (SourceFinding& found : parsed->findings) {
      found.finding.message = signatures.with_usual_names(found.finding.message);
      for (Note& note : found.finding.notes)
        note.message = signatures.with_usual_names(note.message);
    }
  }

  std::unique_ptr<Parsed> parsed = std::make_unique<Parsed>();
  // In CUDA, a body that was skipped may lead to shared memory. In Ascend C, Clang took a name that
  // the headers lack for a misspelling, and went on with another.
  bool needs_second_run = false;

 private:
  void add_note(SourceLocation location, std::string message) {
    if (!takes_notes_ || location.isInvalid()) return;
    SourceFinding& last = parsed->findings.back();
    Place place = sources_->place_of(location);
    if (place.file == kEntriesFile) {
      last.kernel = place.line - 1;
    } else if (origin_ == Origin::model && sources_->origin_of(location) != Origin::model) {
      origin_ = Origin::own;  // The mistake is in the call, not in the header that notices it.
      last.finding.place = std::move(place);
      last.finding.notes.clear();
    } else if (last.finding.notes.size() < kMostNotes) {
      last.finding.notes.push_back({std::move(place), std::move(message)});
    }
  }

  bool needs_unmodelled(const Diagnostic& diagnostic, std::string_view message) const {
    if (contains(message, "not modelled")) return true;
    if (const auto unknown = unknown_name_in(message)) {
      const auto [name, scope] = *unknown;
      // Its constants and its copy of the standard library are too many to list.
      const bool is_constant = scope == "AscendC" && !contains(message, "did you mean") &&
                               std::ranges::none_of(name, llvm::isLower);
      const bool is_theirs =
          scope.empty() || scope.starts_with("AscendC") || scope == "QuantMode_t";
      return is_constant || scope == "AscendC::Std" || (is_theirs && is_unmodelled(name));
    }
    if (!sources_ || diagnostic.getLocation().isInvalid()) return false;
    const std::string word = sources_->text_of(diagnostic.getLocation());
    return (word.starts_with("__") || message == "expected namespace name") && is_unmodelled(word);
  }

  // Clang is not the kernel's compiler, so some of its errors may be none there.
  const char* excuse_for(const Diagnostic& diagnostic, std::string_view message) {
    if (job_.headers == Headers::ascend && needs_unmodelled(diagnostic, message)) {
      lacks_declarations_ = true;
      lacks_header_ |= diagnostic.getID() == diag::err_pp_file_not_found;
      needs_second_run |= contains(message, "did you mean");
      return "Stoker's Ascend C headers lack what this needs: ";
    }
    const unsigned id = diagnostic.getID();
    if (id == diag::err_static_assert_failed || id == diag::err_static_assert_requirement_failed ||
        id == diag::err_pp_hash_error || diagnostic.getLocation().isInvalid()) {
      return nullptr;
    }
    const bool stands_alone = !lacks_header_ && contains(message, "in namespace 'AscendC'");
    if (lacks_declarations_ && !stands_alone)
      return "this may follow from what Stoker's Ascend C headers lack: ";
    if (job_.headers == Headers::cuda_stand_in) return "this may need a CUDA toolkit's headers: ";
    const bool is_foreign = origin_ == Origin::library || origin_ == Origin::toolkit;
    return is_foreign && id != diag::err_pp_file_not_found
               ? "Clang cannot read this part of a library: "
               : nullptr;
  }

  std::vector<const FunctionDecl*> functions_of(ASTContext& ast,
                                                const Signatures& signatures) const {
    if (job_.kernels.front().source.entry.empty())
      return signatures.find_kernels(job_.lists_kernels);
    std::vector<const FunctionDecl*> functions(job_.kernels.size());
    for (std::size_t i = 0; i < functions.size(); ++i) {
      const auto* variable = ast.getTranslationUnitDecl()
                                 ->lookup(&ast.Idents.get(kEntryVariable + std::to_string(i)))
                                 .find_first<VarDecl>();
      const Expr* address = variable ? variable->getInit() : nullptr;
      const auto* taken = address ? dyn_cast<UnaryOperator>(address->IgnoreParenCasts()) : nullptr;
      if (const auto* name =
              taken ? dyn_cast<DeclRefExpr>(taken->getSubExpr()->IgnoreParens()) : nullptr)
        functions[i] = dyn_cast<FunctionDecl>(name->getDecl());
    }
    return functions;
  }

  bool has_shared_outside_kernels(const ASTContext& ast) const {
    const SourceManager& manager = ast.getSourceManager();
    return std::ranges::any_of(shared_keywords_, [&](SourceLocation keyword) {
      return std::ranges::none_of(kernels_, [&](const FunctionDecl* kernel) {
        return manager.isPointWithin(manager.getExpansionLoc(keyword),
                                     manager.getExpansionLoc(kernel->getLocation()),
                                     manager.getExpansionLoc(kernel->getEndLoc()));
      });
    });
  }

  const Job& job_;
  const bool reads_libraries_;
  std::optional<Sources> sources_;
  std::vector<const FunctionDecl*> kernels_;
  const IdentifierInfo* shared_macro_ = nullptr;
  std::vector<SourceLocation> shared_keywords_;
  bool takes_notes_ = false;
  Origin origin_ = Origin::own;  // Of the last error.
  bool lacks_declarations_ = false;
  bool lacks_header_ = false;
};

class MacroWatcher final : public PPCallbacks {
 public:
  explicit MacroWatcher(Parser& parser) : parser_(parser) {}

  void MacroExpands(const Token& name, const MacroDefinition&, SourceRange,
                    const MacroArgs*) override {
    parser_.saw_macro(name);
  }
  void Defined(const Token& name, const MacroDefinition&, SourceRange) override {
    parser_.saw_macro(name);
  }
  void Ifdef(SourceLocation, const Token& name, const MacroDefinition&) override {
    parser_.saw_macro(name);
  }
  void Ifndef(SourceLocation, const Token& name, const MacroDefinition&) override {
    parser_.saw_macro(name);
  }

 private:
  Parser& parser_;
};

class Consumer final : public ASTConsumer {
 public:
  explicit Consumer(Parser& parser) : parser_(parser) {}

  bool shouldSkipFunctionBody(Decl* declaration) override {
    return parser_.skips_body(*declaration);
  }
  void HandleTranslationUnit(ASTContext& ast) override { parser_.read(ast); }

 private:
  Parser& parser_;
};

class Action final : public ASTFrontendAction {
 public:
  Action(Parser& parser, bool skips_bodies) : parser_(parser), skips_bodies_(skips_bodies) {}

 private:
  bool BeginInvocation(CompilerInstance& compiler) override {
    compiler.getFrontendOpts().SkipFunctionBodies = skips_bodies_;
    compiler.getFrontendOpts().DisableFree = true;  // The program ends soon.
    compiler.getDiagnostics().setFatalsAsError(true);
    return true;
  }

  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance& compiler,
                                                 llvm::StringRef) override {
    parser_.begin(compiler);
    compiler.getPreprocessor().addPPCallbacks(std::make_unique<MacroWatcher>(parser_));
    return std::make_unique<Consumer>(parser_);
  }

  Parser& parser_;
  bool skips_bodies_;
};

// The disk, with Stoker's headers and the job's own text over it.
llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem> files_of(const Job& job) {
  const auto memory = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  const auto add = [&](const std::string& path, std::string_view text) {
    memory->addFile(path, 0, llvm::MemoryBuffer::getMemBufferCopy(text, path));
  };
  std::string entries;
  for (std::size_t i = 0; i < job.kernels.size() && !job.kernels[i].source.entry.empty(); ++i) {
    entries += "void* " + (kEntryVariable + std::to_string(i)) + " = (void*)&" +
               replace_all(job.kernels[i].source.entry, "\n", " ") + ";\n";
  }
  add(kEntriesFile, entries);
  add(job.file, job.kernels.front().source.text + "\n\n#include \"" + kEntriesFile + "\"\n");
  for (const templates::EmbeddedFile& file : templates::embedded_files()) {
    const std::string path = std::string(templates::kEmbeddedRoot) + "/" + std::string(file.path);
    if (path != job.file) add(path, file.bytes);
  }
  const auto both =
      llvm::makeIntrusiveRefCnt<llvm::vfs::OverlayFileSystem>(llvm::vfs::getRealFileSystem());
  both->pushOverlay(memory);
  return both;
}

}  // namespace

std::unique_ptr<Parsed> parse(const Job& job, ascend::Unit unit) {
  std::vector<std::string> command = {STOKER_CLANG_PROGRAM, "-fsyntax-only",
                                      "-ferror-limit=0",    "-fno-caret-diagnostics",
                                      "-resource-dir",      STOKER_CLANG_RESOURCES};
  command.insert(command.end(), job.arguments.begin(), job.arguments.end());
  // What Clang makes an error of by default is one for bisheng, which is built on it, but not for
  // nvcc.
  const bool is_cuda = job.headers != Headers::ascend;
  command.emplace_back(is_cuda ? "-Wno-everything" : "-w");
  if (is_cuda) command.emplace_back("-DSTOKER_SKIPS_BODIES");
  if (unit == ascend::Unit::cube) command.emplace_back("-DSTOKER_CUBE_CORE");
  command.push_back(job.file);

  for (const bool is_second_run : {false, true}) {
    if (is_second_run && !is_cuda) command.emplace_back("-fno-spell-checking");
    Parser parser(job, is_second_run);
    const auto files = llvm::makeIntrusiveRefCnt<FileManager>(FileSystemOptions(), files_of(job));
    tooling::ToolInvocation invocation(command, std::make_unique<Action>(parser, is_cuda),
                                       files.get());
    invocation.setDiagnosticConsumer(&parser);
    invocation.run();
    if (is_second_run || !parser.needs_second_run) return std::move(parser.parsed);
  }
  return nullptr;
}

}  // namespace stoker::check
