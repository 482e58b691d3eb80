#include "tools/check/clang/excuses.hpp"

#include <clang/Basic/DiagnosticLex.h>
#include <clang/Basic/DiagnosticSema.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "base/text.hpp"
#include "tools/check/clang/unmodelled.hpp"

namespace stoker::check {
namespace {

using namespace clang;

constexpr const char* kLacked = "Stoker's Ascend C headers lack what this needs: ";
constexpr const char* kMaybeLacked =
    "this is an error unless CANN has more than Stoker's headers: ";
constexpr const char* kFollows = "this may follow from what Stoker's Ascend C headers lack: ";
constexpr std::string_view kGuess = "; did you mean";

// Errors whose notes point at the declarations that do not fit.
constexpr unsigned kMismatches[] = {diag::err_ovl_no_viable_function_in_call,
                                    diag::err_ovl_no_viable_member_function_in_call,
                                    diag::err_ovl_no_viable_function_in_init,
                                    diag::err_ovl_no_viable_conversion_in_cast,
                                    diag::err_ovl_no_viable_object_call,
                                    diag::err_ovl_no_viable_oper,
                                    diag::err_ovl_no_viable_subscript,
                                    diag::err_ovl_ambiguous_call,
                                    diag::err_typecheck_call_too_few_args,
                                    diag::err_typecheck_call_too_few_args_at_least,
                                    diag::err_typecheck_call_too_few_args_one,
                                    diag::err_typecheck_call_too_many_args,
                                    diag::err_typecheck_call_too_many_args_at_most,
                                    diag::err_typecheck_call_too_many_args_one,
                                    diag::err_typecheck_nonviable_condition,
                                    diag::err_template_arg_list_different_arity,
                                    diag::err_non_template_in_template_id};

// Errors that name the types of the operands.
constexpr unsigned kBadOperands[] = {
    diag::err_typecheck_invalid_operands, diag::err_typecheck_unary_expr,
    diag::err_ovl_ambiguous_oper_binary, diag::err_typecheck_cond_incompatible_operands,
    diag::err_conditional_ambiguous};

// The name or header that one of Clang's errors calls unknown.
struct UnknownName {
  std::string name;
  std::string scope;  // Empty unless the name is qualified or a member.
};

std::optional<UnknownName> unknown_name_in(const Complaint& complaint) {
  constexpr std::string_view kOpenings[] = {"use of undeclared", "unknown type name",
                                            "no member named",   "no type named",
                                            "no template named", "no namespace named"};
  const std::string_view message = complaint.found.finding.message;
  const std::vector<std::string_view> parts = split(message, '\'');
  const auto opens = [&](std::string_view words) { return message.starts_with(words); };
  if (parts.size() < 3 || std::ranges::none_of(kOpenings, opens)) return std::nullopt;
  const bool has_scope = parts.size() > 3 && (parts[2] == " in " || parts[2] == " in namespace ");
  return UnknownName{std::string(parts[1]), std::string(has_scope ? parts[3] : "")};
}

std::string_view first_quoted(std::string_view message) {
  const std::vector<std::string_view> parts = split(message, '\'');
  return parts.size() < 3 ? std::string_view() : parts[1];
}

// The source says itself that this is wrong.
bool is_deliberate(unsigned id) {
  return id == diag::err_static_assert_failed || id == diag::err_static_assert_requirement_failed ||
         id == diag::err_pp_hash_error;
}

}  // namespace

std::string Lessons::declarations() const {
  std::string text;
  for (const auto& [name, is_unqualified] : functions) {
    text += "STOKER_UNMODELLED(" + name + ")\n";
    if (is_unqualified) text += "using AscendC::" + name + ";\n";
  }
  return text;
}

bool names_model(const Diagnostic& diagnostic, Sources& sources) {
  for (unsigned i = 0; i < diagnostic.getNumArgs(); ++i) {
    const Decl* named = nullptr;
    if (diagnostic.getArgKind(i) == DiagnosticsEngine::ak_qualtype) {
      const auto type =
          QualType::getFromOpaquePtr(reinterpret_cast<void*>(diagnostic.getRawArg(i)));
      if (!type.isNull()) named = type->getAsTagDecl();
    } else if (diagnostic.getArgKind(i) == DiagnosticsEngine::ak_declcontext) {
      named = dyn_cast<Decl>(reinterpret_cast<const DeclContext*>(diagnostic.getRawArg(i)));
    }
    if (named && sources.origin_of(named->getCanonicalDecl()->getLocation()) == Origin::model)
      return true;
  }
  return false;
}

// An `id` of 0 is any.
bool Excuses::has_note_in(const Complaint& complaint, Origin origin, unsigned id) {
  return std::ranges::any_of(complaint.notes, [&](const Complaint::Remark& note) {
    return (id == 0 || note.id == id) && sources_.origin_of(note.location) == origin;
  });
}

// Whether it resembles a name that the user declares, or a variable, of which CANN has very few.
bool Excuses::is_users_name(const Complaint& complaint, const std::string& name) {
  const std::string& message = complaint.found.finding.message;
  if (contains(message, kGuess) && has_note_in(complaint, Origin::own, diag::note_previous_decl))
    lessons_.misspelt.try_emplace(name, message);
  if (lessons_.misspelt.contains(name)) return true;
  const Words words = doubts_.words_from(complaint.location);
  const bool is_scope = words.size() > 1 && words[1].kind == tok::coloncolon;
  return llvm::isLower(name.front()) && !name.ends_with("_t") && !is_scope &&
         !starts_with_call(words) && !message.starts_with("no template");
}

const char* Excuses::ascend_cause(const Complaint& complaint) {
  const std::string& message = complaint.found.finding.message;
  if (contains(message, "not modelled")) return kLacked;
  if (complaint.id == diag::err_pp_file_not_found) {
    if (!is_unmodelled(first_quoted(message))) return nullptr;
    lacks_header_ = true;
    return kLacked;
  }
  if (const auto unknown = unknown_name_in(complaint)) {
    const auto& [name, scope] = *unknown;
    if (scope == "std") return lacks_header_ ? kMaybeLacked : nullptr;  // It may include more.
    if (!scope.empty() && !complaint.names_model) return nullptr;
    if (is_unmodelled(name)) return kLacked;
    return scope.empty() && is_users_name(complaint, name) ? nullptr : kMaybeLacked;
  }
  if ((llvm::is_contained(kMismatches, complaint.id) && has_note_in(complaint, Origin::model)) ||
      (llvm::is_contained(kBadOperands, complaint.id) && complaint.names_model)) {
    return kMaybeLacked;
  }
  // A launch converts its arguments more freely than the call that stands for it.
  const auto is_at_kernel = [&](const Complaint::Remark& note) {
    return llvm::is_contained(
               {diag::note_ovl_candidate_bad_conv, diag::note_ovl_candidate_bad_conv_incomplete},
               note.id) &&
           std::ranges::count(doubts_.statement_at(note.location), "__global__", &Word::text) > 0;
  };
  if (std::ranges::any_of(complaint.notes, is_at_kernel)) return "bisheng may accept this launch: ";
  const std::string word = sources_.text_of(complaint.location);
  const bool is_keyword = word.starts_with("__") || message == "expected namespace name";
  return is_keyword && is_unmodelled(word) ? kLacked : nullptr;
}

const char* Excuses::cuda_cause(const Complaint& complaint) const {
  const unsigned id = complaint.id;
  const llvm::StringRef category =
      DiagnosticIDs::getCategoryNameFromID(DiagnosticIDs::getCategoryNumberForDiag(id));
  const bool is_intrinsic =
      (unknown_name_in(complaint) || id == diag::err_ovl_no_viable_function_in_call) &&
      first_quoted(complaint.found.finding.message).starts_with("__");
  return is_intrinsic || category == "Inline Assembly Issue" || id == diag::err_shared_var_init
             ? "nvcc may accept what Clang does not: "
             : nullptr;
}

const char* Excuses::consequence(const Complaint& complaint) {
  if (is_deliberate(complaint.id)) return nullptr;
  const auto unknown = unknown_name_in(complaint);
  const auto is_doubtful = [&](const Complaint::Remark& note) {
    return sources_.origin_of(note.location) < Origin::toolkit && doubts_.has(note.location);
  };
  const bool follows =
      unknown && unknown->scope.empty()
          ? doubts_.has(unknown->name)
          : doubts_.has(complaint.location) || std::ranges::any_of(complaint.notes, is_doubtful);
  if (follows) {
    return job_.headers == Headers::ascend ? kFollows
                                           : "this may follow from what only nvcc accepts: ";
  }
  if (job_.headers == Headers::cuda_stand_in) return "this may need a CUDA toolkit's headers: ";
  const Origin origin = sources_.origin_of(complaint.location);
  const bool is_foreign = origin == Origin::library || origin == Origin::toolkit;
  return is_foreign && complaint.id != diag::err_pp_file_not_found
             ? "Clang cannot read this part of a library: "
             : nullptr;
}

// With a declaration of a missing function, Clang keeps the code around its calls.
bool Excuses::declare(const Complaint& complaint) {
  const Words words = doubts_.words_from(complaint.location);
  if (!starts_with_call(words)) return false;
  const std::string name(words.front().text);
  const auto unknown = unknown_name_in(complaint);
  if (!unknown || unknown->name != name || (!unknown->scope.empty() && unknown->scope != "AscendC"))
    return false;
  const auto [known, is_new] = lessons_.functions.try_emplace(name, false);
  const bool is_first_unqualified = unknown->scope.empty() && !std::exchange(known->second, true);
  needs_another_parse |= is_new || is_first_unqualified;
  return true;
}

// An error in an instantiation makes Clang drop the whole function, so it is better without the
// statement.
bool Excuses::blank(const Complaint& complaint) {
  const bool is_instantiated = std::ranges::any_of(complaint.notes, [](const auto& note) {
    return note.id == diag::note_template_member_function_here ||
           note.id == diag::note_function_template_spec_here;
  });
  const Words words = doubts_.dispensable_at(complaint.location);
  if (!is_instantiated || words.empty() ||
      sources_.origin_of(complaint.location) >= Origin::toolkit)
    return false;
  Blank& added =
      lessons_.blanks.emplace_back(sources_.file_of(complaint.location), words.front().offset,
                                   words.back().offset + words.back().text.size());
  for (const Word& word : words) {
    if (word.is_name()) added.names.emplace_back(word.text);
  }
  needs_another_parse = true;
  return true;
}

void Excuses::recall_lessons() {
  for (const auto& [name, is_unqualified] : lessons_.functions) doubts_.add(name);
  for (const Blank& blank : lessons_.blanks) {
    const auto file = manager_.getFileManager().getOptionalFileRef(blank.file);
    const FileID id = file ? manager_.translateFile(*file) : FileID();
    if (id.isInvalid()) continue;
    for (const std::string& name : blank.names)
      lost_assignments.push_back({manager_.getComposedLoc(id, blank.begin), name});
  }
}

void Excuses::judge(std::vector<Complaint>& complaints) {
  const bool is_ascend = job_.headers == Headers::ascend;
  recall_lessons();
  std::vector<const char*> causes;
  std::vector<SourceLocation> places;
  for (const Complaint& complaint : complaints) {
    const char*& cause = causes.emplace_back();
    if (complaint.location.isInvalid() || complaint.found.finding.rule == Rule::entry) continue;
    if (is_ascend) cause = ascend_cause(complaint);
    if (job_.headers == Headers::cuda_toolkit) cause = cuda_cause(complaint);
    if (sources_.origin_of(complaint.location) >= Origin::toolkit) continue;
    if (cause != nullptr) doubts_.add(complaint.location);
    places.push_back(complaint.location);
  }
  doubts_.spread(places);

  for (auto [complaint, cause] : llvm::zip(complaints, causes)) {
    Finding& finding = complaint.found.finding;
    if (complaint.location.isInvalid() || finding.rule == Rule::entry) continue;
    const char* excuse = cause ? cause : consequence(complaint);
    if (excuse == nullptr) {
      const auto unknown = unknown_name_in(complaint);
      if (unknown && unknown->scope.empty() && lessons_.misspelt.contains(unknown->name))
        finding.message = lessons_.misspelt[unknown->name];
      continue;
    }
    const bool is_learnt =
        is_ascend && ((cause != nullptr && declare(complaint)) || blank(complaint));
    const std::size_t guess = finding.message.find(kGuess);
    needs_another_parse |= is_ascend && guess != std::string::npos;
    finding.severity = Severity::unchecked;
    finding.message =
        excuse + (excuse == kLacked ? finding.message.substr(0, guess) : finding.message);
    if (!is_ascend) continue;
    if (is_learnt) lessons_.uses.push_back(complaint.found);
    const std::string_view assigned = name_assigned_by(doubts_.statement_at(complaint.location));
    if (!assigned.empty()) lost_assignments.push_back({complaint.location, std::string(assigned)});
  }
}

}  // namespace stoker::check
