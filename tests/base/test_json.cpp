#include "base/json.hpp"
#include "tests/support/check.hpp"

namespace stoker {
namespace {

template <typename Use>
std::string refusal(std::string_view text, Use use) {
  return test::error_of<InputError>([&] { use(JsonDocument(text, "f.json").root()); });
}

std::string refusal(std::string_view text) {
  return refusal(text, [](const Json&) {});
}

TEST_CASE("comments and trailing commas are skipped, except in strings") {
  const JsonDocument document(
      "\xEF\xBB\xBF// it's \"quoted\r\n"
      R"({"$comment": 1, "//": 1, "//": 2, /* a, ] */
                                  "url": "http://x/*y*/,]\\", "quote": "\",}",
                                  "list": [1, 2, /* last */ ], // end
                                 })",
      "f.json");
  const Json& root = document.root();
  CHECK(root.members().size() == 3);
  CHECK(root.at("url").string() == "http://x/*y*/,]\\");
  CHECK(root.at("quote").string() == "\",}");
  CHECK(root.at("list").items().size() == 2);
  CHECK(root.at("list").items()[1]->place() == "f.json:4: list[1]");
}

TEST_CASE("NaN and the infinities, as Python writes them, are read as text") {
  const JsonDocument document(R"([Infinity, -Infinity, "Infinity",NaN,"", "NaN", "\u0000"])",
                              "f.json");
  const auto items = document.root().items();
  REQUIRE(items.size() == 7);
  CHECK(items[0]->text() == "inf");
  CHECK(items[1]->text() == "-inf");
  CHECK(items[2]->text() == "Infinity");
  CHECK(items[3]->text() == "nan");
  CHECK(items[4]->text().empty());
  CHECK(items[5]->text() == "NaN");
  CHECK(JsonDocument("NaN", "f.json").root().text() == "nan");
  CHECK_CONTAINS(refusal("NaN", [](const Json& json) { json.integer(); }),
                 "integer, found \"nan\"");
  for (const char* text : {"[1NaN]", "[NaN1]", "[-NaN]"}) CHECK_CONTAINS(refusal(text), "bad JSON");
}

TEST_CASE("files that were joined may each have a byte order mark") {
  CHECK(JsonDocument("\xEF\xBB\xBF{}\r\n\xEF\xBB\xBF{}\r\n", "f.jsonl").roots().size() == 2);
}

TEST_CASE("values are taken in quotes, and null is absence") {
  const JsonDocument document(R"({"a": "12", "b": 1e3, "c": "false", "d": null, "e": 0.10})", "f");
  const Json& root = document.root();
  CHECK(root.at("a").integer() == 12);
  CHECK(root.at("b").integer() == 1000);
  CHECK_FALSE(root.at("c").boolean());
  CHECK(root.find("d") == nullptr);
  CHECK(root.at("e").text() == "0.10");
  CHECK(root.items_of("a").size() == 1);
}

TEST_CASE("bad syntax gives the file, line and column") {
  CHECK_CONTAINS(refusal("{\n  \"\u00e9\": ?}"), "f.json:2:8: bad JSON: invalid literal");
  CHECK_CONTAINS(refusal("{\"a\": 1\n \"b\": 2}"), "f.json:2:4: bad JSON: unexpected string");
  CHECK_CONTAINS(refusal("{}\n{}\n{'a': 1}"), "f.json:3:2:");
  CHECK_CONTAINS(refusal("{\"a\": True}"), "true, false and null");
  CHECK_CONTAINS(refusal("{\"a\": [1"), "unexpected end of input");
  CHECK_CONTAINS(refusal("{} /* x"), "f.json:1:4: bad JSON: this comment is never closed");
  CHECK_CONTAINS(refusal("[1e999]"), "number overflow");
  CHECK_CONTAINS(refusal("{}\n{}"), "f.json:2: expected one JSON value");
  CHECK_CONTAINS(refusal("[1,\u00a02]"), "f.json:1:4: bad JSON: a character outside ASCII");
  CHECK_CONTAINS(refusal("```json\n{}\n```"), "f.json:1:1: bad JSON: found a backtick");
  CHECK_CONTAINS(refusal("// nothing"), "holds no JSON");
  CHECK_CONTAINS(refusal(R"("a\u0000")", [](const Json& json) { json.string(); }),
                 "cannot contain");
  for (const char* text : {"[,]", "[1,,]", "{,}", "{\"a\":,}", "\"\\", "1}", "{}}"}) {
    CHECK_CONTAINS(refusal(text), "bad JSON");
  }
  CHECK_CONTAINS(refusal(std::string(8, '\0')), "f.json:1: found a zero byte");
}

TEST_CASE("a wrong key or type gives its name and place") {
  CHECK(refusal("{\"a\": {\"b\": 1,\n\"c\": 2,\n\"b\": 3\n}}") ==
        "f.json:3: a.b: the key 'b' appears twice, first on line 1");
  CHECK_CONTAINS(refusal(R"({"nmae": 1})", [](const Json& json) { json.allow_keys({"name"}); }),
                 "f.json:1: nmae: unknown key 'nmae' (did you mean 'name'?)");
  CHECK(refusal("{}", [](const Json& json) { json.at("a"); }) == "f.json:1: \"a\" is missing");
  CHECK(refusal("[]", [](const Json& json) { json.members(); }) ==
        "f.json:1: expected an object, found a list");
  CHECK_CONTAINS(refusal("1.5", [](const Json& json) { json.integer(); }), "integer, found 1.5");
}

TEST_CASE("nesting has a limit") {
  CHECK(refusal(std::string(64, '[') + std::string(64, ']')) == "<no error>");
  CHECK_CONTAINS(refusal(std::string(100'000, '[')),
                 "f.json:1:65: bad JSON: nested over the limit");
}

}  // namespace
}  // namespace stoker
