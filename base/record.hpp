#pragma once

// Field lists for plain structs, so that one generic function can convert any of them by name.

#include <string_view>
#include <type_traits>

namespace stoker {

// STOKER_RECORD specializes this.
template <typename Struct>
struct FieldList;

template <typename Struct>
concept Listed = requires { FieldList<Struct>::kName; };

// Calls `visit(name, get)` for each field. `get(object)` is a reference to the member of that name,
// in a Struct or in any other type. It is not invocable on a type that has no such member.
template <Listed Struct, typename Visit>
void for_each_field(const Visit& visit) {
  FieldList<Struct>::visit_all(visit);
}

}  // namespace stoker

// Lists a struct's fields, in any order. Use it in namespace stoker. The structured
// binding stops the build if the struct has a field that the list lacks.
#define STOKER_RECORD(Struct, ...)                                                  \
  template <>                                                                       \
  struct FieldList<Struct> {                                                        \
    static constexpr std::string_view kName = #Struct;                              \
    static void is_complete(const Struct& record_) {                                \
      [[maybe_unused]] const auto& [__VA_ARGS__] = record_;                         \
    }                                                                               \
    static void visit_all(const auto& visit) {                                      \
      STOKER_RESCAN(STOKER_RESCAN(STOKER_RESCAN(STOKER_VISIT_FIELDS(__VA_ARGS__)))) \
    }                                                                               \
  }

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names of members.
#define STOKER_VISIT_FIELD(field, ...) \
  visit(#field, [](auto& object) -> decltype((object.field)) { return object.field; });
// NOLINTEND(bugprone-macro-parentheses)

// A macro cannot call itself, so each step leaves the next one for a later scan of the text.
#define STOKER_VISIT_FIELDS(field, ...) \
  STOKER_VISIT_FIELD(field) __VA_OPT__(STOKER_VISIT_REST STOKER_PARENTHESES(__VA_ARGS__))
#define STOKER_VISIT_REST() STOKER_VISIT_FIELDS
#define STOKER_PARENTHESES ()
#define STOKER_RESCAN(...) STOKER_SCAN(STOKER_SCAN(STOKER_SCAN(STOKER_SCAN(__VA_ARGS__))))
#define STOKER_SCAN(...) __VA_ARGS__
