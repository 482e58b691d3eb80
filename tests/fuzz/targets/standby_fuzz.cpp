// What a standby compiler and its broker read: requests, logs and preprocessed text.

#include "runtime/action/preload/event.hpp"
#include "runtime/action/preload/protocol.hpp"
#include "runtime/action/standby/prefixes.hpp"
#include "tests/fuzz/targets/target.hpp"

namespace stoker::fuzz {
namespace {

namespace preload = action::preload;

void check_prefixes(std::string_view input) {
  // A prefix has a least size.
  const std::string text =
      "# 1 \"a.h\" 1\n" + std::string(256 << 10, ' ') + "\n" + std::string(input);
  require(action::standby::with_source_renamed(text, "k.cu", "k.cu") == text,
          "the same name changes nothing");
  for (const action::standby::Prefix& prefix : action::standby::prefixes_of(text, "k.cu"))
    require(text.at(prefix.size - 1) == '\n' && text.at(prefix.size) == '#', "a marker follows");
}

bool run(std::string_view input) {
  check_prefixes(input);
  for (std::string_view log = input; const auto logged = preload::take_event(log);)
    require(logged->text.size() <= input.size(), "an event lies in its log");
  preload::Orders orders{};
  orders.read({input.data(), input.size()});
  preload::Request request{};
  if (!request.read({input.data(), input.size()})) return false;
  while (const char* entry = request.environment.next())
    require(entry + std::strlen(entry) < input.data() + input.size(), "a field lies in its file");

  // The input is also the memory that holds the placeholders.
  std::vector<char> memory(input.begin(), input.end());
  for (std::size_t at = input.size();
       at > 0 && (at = input.rfind(preload::kMark, at - 1)) != input.npos;) {
    const std::size_t end = std::min(input.find('\0', at), input.size());
    const std::vector<char> before = memory;
    preload::fill_placeholder(memory.data() + at, memory.data() + memory.size(), request);
    for (std::size_t i = 0; i < memory.size(); ++i)
      require((i >= at && i < end) || memory[i] == before[i], "only the name itself changes");
  }
  return true;
}

}  // namespace

Target standby_target() {
  using namespace std::string_literals;
  const std::string start =
      "7\0/work\0/tmp\0log\0out\0err\0"
      "12\0tmp/a\0kernel\0\0"s;
  const std::string filler(40, preload::kFiller);
  return {{start + "A=/" + preload::kMark + "a" + filler + "/" + preload::kMark + "b" + filler +
               ".cu\0"s,
           start + "B=\n# 2 \"k.cu\" 2\n# 1 \"b.h\" 1 3\nint b;\n# 3 \"k.cu\" 2\n\0"s},
          run};
}

}  // namespace stoker::fuzz
