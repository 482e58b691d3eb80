#include "tools/check/clang/parse.hpp"

#include <clang/AST/ASTConsumer.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Tooling/Tooling.h>

#include <algorithm>

#include "base/text.hpp"
#include "tools/check/clang/excuses.hpp"
#include "tools/check/clang/files.hpp"
#include "tools/check/clang/lowering.hpp"
#include "tools/check/clang/signatures.hpp"

namespace stoker::check {
namespace {

using namespace clang;

constexpr std::size_t kMostNotes = 6;
// Each may reach templates that an error kept from the one before.
constexpr int kMostAscendParses = 5;

constexpr std::string_view kCoreMacros[] = {
    "g_coreType",       "__DAV_CUBE__",      "__DAV_VEC__",
    "SPLIT_CORE_CUBE",  "SPLIT_CORE_VEC",    "__DAV_C220_CUBE__",
    "__DAV_C220_VEC__", "__DAV_C310_CUBE__", "__DAV_C310_VEC__"};

// One run of Clang.
class Parser final : public DiagnosticConsumer {
 public:
  Parser(const Job& job, const Files& files, Lessons& lessons, bool reads_libraries)
      : job_(job), files_(files), lessons_(lessons), reads_libraries_(reads_libraries) {}

  void begin(CompilerInstance& compiler) {
    sources_.emplace(job_, files_, compiler.getSourceManager(), compiler.getLangOpts());
    shared_macro_ = compiler.getPreprocessor().getIdentifierInfo("__shared__");
  }

  void HandleDiagnostic(DiagnosticsEngine::Level level, const Diagnostic& diagnostic) override {
    llvm::SmallString<256> text;
    diagnostic.FormatDiagnostic(text);
    const SourceLocation location = sources_ ? diagnostic.getLocation() : SourceLocation();
    if (level == DiagnosticsEngine::Note)
      return add_note(diagnostic.getID(), location, text.str().str());
    takes_notes_ = level >= DiagnosticsEngine::Error;
    if (!takes_notes_) return;

    Complaint& complaint = complaints_.emplace_back(diagnostic.getID(), location);
    complaint.names_model = sources_ && names_model(diagnostic, *sources_);
    SourceFinding& added = complaint.found;
    added.finding.message = text.str();
    origin_ = location.isValid() ? sources_->origin_of(location) : Origin::own;
    if (location.isValid()) added.finding.place = sources_->place_of(location);
    if (added.finding.place.file == kEntriesFile) {
      added.kernel = added.finding.place.line - 1;
      added.finding = {.rule = Rule::entry, .message = added.finding.message};
    }
  }

  // Most of a CUDA parse would go to bodies that no check looks at.
  bool skips_body(const Decl& declaration) {
    const FunctionDecl* function = declaration.getAsFunction();
    if (function == nullptr) return false;
    if (job_.headers == Headers::ascend) return is_annotated(*function, "stoker.registers");
    if (is_kernel(*function)) {
      kernels_.push_back(function);
      return false;
    }
    switch (sources_->origin_of(function->getLocation())) {
      case Origin::own:  // Without a toolkit the source is parsed as C++, in which <<<...>>> is an
                         // error.
        return job_.headers != Headers::cuda_toolkit && !is_annotated(*function, "stoker.device");
      case Origin::library:
        return !reads_libraries_;
      case Origin::toolkit:  // CUB is the only library whose functions declare shared memory.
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
    Excuses excuses(job_, *sources_, ast.getSourceManager(), lessons_);
    parsed->findings = lessons_.uses;
    excuses.judge(complaints_);
    needs_another_run = excuses.needs_another_parse;
    add_findings();
    Signatures signatures(ast, *sources_);
    Lowering lowering(ast, *sources_, parsed->program);
    lowering.lost_assignments = std::move(excuses.lost_assignments);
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
    needs_another_run |= signatures.met_skipped_body() && has_shared_outside_kernels(ast);
    for (SourceFinding& found : parsed->findings) {
      found.finding.message = signatures.with_usual_names(found.finding.message);
      for (Note& note : found.finding.notes)
        note.message = signatures.with_usual_names(note.message);
    }
  }

  // Clang may stop before it reads anything, as at a wrong flag.
  void add_findings() {
    for (Complaint& complaint : std::exchange(complaints_, {}))
      parsed->findings.push_back(std::move(complaint.found));
  }

  std::unique_ptr<Parsed> parsed = std::make_unique<Parsed>();
  // In CUDA, a body that was skipped may lead to shared memory. For Ascend C, see Excuses.
  bool needs_another_run = false;

 private:
  void add_note(unsigned id, SourceLocation location, std::string message) {
    if (!takes_notes_ || location.isInvalid()) return;
    complaints_.back().notes.push_back({id, location});
    SourceFinding& last = complaints_.back().found;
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
  const Files& files_;
  Lessons& lessons_;
  const bool reads_libraries_;
  std::optional<Sources> sources_;
  std::vector<const FunctionDecl*> kernels_;
  const IdentifierInfo* shared_macro_ = nullptr;
  std::vector<SourceLocation> shared_keywords_;
  std::vector<Complaint> complaints_;
  bool takes_notes_ = false;
  Origin origin_ = Origin::own;  // Of the last error.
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
  explicit Action(Parser& parser) : parser_(parser) {}

 private:
  bool BeginInvocation(CompilerInstance& compiler) override {
    compiler.getFrontendOpts().SkipFunctionBodies = true;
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
};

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
  command.insert(command.end(), {"-include", kMissingFile, job.file});

  Lessons lessons;
  for (int run = 1;; ++run) {
    if (run == 2 && !is_cuda) command.emplace_back("-fno-spell-checking");
    const auto files =
        llvm::makeIntrusiveRefCnt<Files>(job, lessons.declarations(), lessons.blanks);
    const auto manager = llvm::makeIntrusiveRefCnt<FileManager>(FileSystemOptions(), files);
    Parser parser(job, *files, lessons, run > 1);
    tooling::ToolInvocation invocation(command, std::make_unique<Action>(parser), manager.get());
    invocation.setDiagnosticConsumer(&parser);
    invocation.run();
    parser.add_findings();
    if (!parser.needs_another_run || run == (is_cuda ? 2 : kMostAscendParses))
      return std::move(parser.parsed);
  }
}

}  // namespace stoker::check
