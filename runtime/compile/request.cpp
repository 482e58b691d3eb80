#include "runtime/compile/request.hpp"

#include "runtime/action/fields.hpp"

namespace stoker::compile {
namespace {

template <typename Archive, typename D>
void transfer(Archive& fields, D& details) {
  auto& recipe = details.request.recipe;
  fields("template", details.request.template_name);
  fields("value", details.request.values);
  fields("target", recipe.target);
  fields("name", recipe.name);
  fields("text", recipe.text);
  fields("entry", recipe.entry);
  fields("flag", recipe.flags);
  fields("link-flag", recipe.link_flags);
  fields("define", recipe.defines);
  fields("variable", recipe.environment);
  fields("signature", recipe.signature);
  fields("post-hook", recipe.post_hook);
  fields("post-hook-digest", recipe.post_hook_digest);
  fields("include", recipe.include_dirs);
  fields("system-include", recipe.system_include_dirs);
  auto& provenance = details.request.provenance;
  fields("template-location", provenance.template_location);
  fields("input", provenance.inputs);
  fields("given-flag", provenance.flags);
  fields("given-link-flag", provenance.link_flags);
  fields("given-define", provenance.defines);
  fields("given-include", provenance.include_dirs);
  fields("given-system-include", provenance.system_include_dirs);
  fields("given-signature", provenance.signature);
  fields("given-post-hook", provenance.post_hook);
  fields("jit", provenance.jit);
  fields("toolchain", details.toolchain);
  fields("program", details.fingerprints);
  fields("log", details.log);
  fields("version", details.versions);
}

}  // namespace

std::string Request::name() const {
  if (template_name.empty())
    return !recipe.entry.empty() ? recipe.entry : !recipe.name.empty() ? recipe.name : "source";
  std::string text = template_name;
  for (const auto& [param, value] : values)
    text.append(" ").append(param).append("=").append(value);
  return text;
}

Digest Request::local_key() const {
  return KeyBuilder("request/1")
      .add("key", key)
      .add("folders", directories_key_of(recipe))
      .finish();
}

std::string name_of(const Request& first, std::size_t count) {
  return first.name() + (count > 1 ? " and " + std::to_string(count - 1) + " more" : "");
}

std::string Details::serialize() const {
  action::FieldWriter writer;
  transfer(writer, *this);
  return writer.text();
}

Details Details::parse(std::string_view text) {
  action::FieldReader reader(text);
  Details details;
  transfer(reader, details);
  return details;
}

cache::Record history_record(const Request& request) {
  return {.key = request.key,
          .metadata = Details{request}.serialize(),
          .name = request.name(),
          .target = request.recipe.target,
          .jit = request.provenance.jit};
}

}  // namespace stoker::compile
