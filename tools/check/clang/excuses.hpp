#pragma once

// Clang is not the kernel's compiler and lacks some of its headers, so some of its errors would not
// be errors for the real compiler. This tells which.

#include <clang/Basic/Diagnostic.h>

#include <map>
#include <string>
#include <vector>

#include "tools/check/clang/doubts.hpp"
#include "tools/check/clang/parse.hpp"

namespace stoker::check {

// One of Clang's errors.
struct Complaint {
  struct Remark {
    unsigned id;
    clang::SourceLocation location;
  };

  unsigned id;
  clang::SourceLocation location;
  bool names_model = false;  // A type or a scope in its message is from Stoker's headers.
  std::vector<Remark> notes;
  SourceFinding found;
};

// What each parse of a source tells the next.
struct Lessons {
  // The text of kMissingFile.
  std::string declarations() const;

  // The missing functions that are declared now, and whether a call names one without AscendC::.
  std::map<std::string, bool> functions;
  std::vector<Blank> blanks;
  std::vector<SourceFinding> uses;  // Of both. They are no longer errors for Clang.
  // The messages that have Clang's guess at a name that the user misspelt.
  std::map<std::string, std::string> misspelt;
};

bool names_model(const clang::Diagnostic& diagnostic, Sources& sources);

class Excuses {
 public:
  Excuses(const Job& job, Sources& sources, const clang::SourceManager& manager, Lessons& lessons)
      : job_(job), sources_(sources), manager_(manager), lessons_(lessons), doubts_(manager) {}

  // Downgrades to `not checked` each error that the real compiler might not give.
  void judge(std::vector<Complaint>& complaints);

  // Another parse would get further: there is a new lesson, or Clang took a missing name for a
  // misspelling and went on with another.
  bool needs_another_parse = false;
  std::vector<LostAssignment> lost_assignments;

 private:
  const char* ascend_cause(const Complaint& complaint);
  const char* cuda_cause(const Complaint& complaint) const;
  const char* consequence(const Complaint& complaint);
  bool has_note_in(const Complaint& complaint, Origin origin, unsigned id = 0);
  bool is_users_name(const Complaint& complaint, const std::string& name);
  bool declare(const Complaint& complaint);
  bool blank(const Complaint& complaint);
  void recall_lessons();

  const Job& job_;
  Sources& sources_;
  const clang::SourceManager& manager_;
  Lessons& lessons_;
  Doubts doubts_;
  bool lacks_header_ = false;
};

}  // namespace stoker::check
