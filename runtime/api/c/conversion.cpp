#include "runtime/api/c/conversion.hpp"

#include "base/text.hpp"

namespace stoker::capi {
namespace {

static_assert(STOKER_BOOL + 1 == kDTypeNames.size(), "add the new dtype to stoker.h");

DType dtype_of(stoker_dtype dtype) {
  if (dtype < 0 || dtype > STOKER_BOOL) {
    throw InputError(fmt::format(
        "{} is not a valid dtype; use one of the constants from STOKER_F32 to STOKER_BOOL", dtype));
  }
  return static_cast<DType>(dtype);
}

std::size_t count_of(const stoker_value& value, std::string_view what) {
  if (value.integer < 0)
    throw InputError(fmt::format("{} is {}, but cannot be negative", what, value.integer));
  return static_cast<std::size_t>(value.integer);
}

}  // namespace

Name template_name_of(const char* name) { return std::string_view(&need(name, "template_name")); }

Value value_of(const stoker_value& value) {
  switch (value.kind) {
    case STOKER_KIND_INT:
      return value.integer;
    case STOKER_KIND_BOOL:
      return value.integer != 0;
    case STOKER_KIND_REAL:
      return value.real;
    case STOKER_KIND_DTYPE:
      return dtype_of(value.dtype);
    case STOKER_KIND_TEXT:
      return text_of(static_cast<const char*>(value.data));
    case STOKER_KIND_TENSOR:
    case STOKER_KIND_STRIDED_TENSOR:
    case STOKER_KIND_BYTES:
      throw InputError("a named value cannot be a tensor or struct; pass it among the arguments");
    default:
      throw InputError(
          fmt::format("{} is not a valid kind of stoker_value; make values with stoker_int(), "
                      "stoker_tensor() or the other functions in stoker.h",
                      value.kind));
  }
}

NamedValue named_value_of(const stoker_named_value& named) {
  return {std::string_view(&need(named.name, "a value's name")), value_of(named.value)};
}

Argument argument_of(const stoker_value& value) {
  if (value.kind == STOKER_KIND_TENSOR) {
    return Argument(std::in_place_type<Tensor>, value.data, dtype_of(value.dtype),
                    array_of(value.shape, count_of(value, "a tensor's rank"), "a tensor's shape"));
  }
  if (value.kind == STOKER_KIND_STRIDED_TENSOR) {
    const std::size_t rank = count_of(value, "a tensor's rank");
    const auto both = array_of(value.shape, 2 * rank, "a tensor's shape");
    return Argument(std::in_place_type<Tensor>, value.data, dtype_of(value.dtype), both.first(rank),
                    both.last(rank));
  }
  if (value.kind == STOKER_KIND_BYTES) {
    if (value.data == nullptr) refuse_null("a struct's address");
    return Bytes{value.data, count_of(value, "a struct's size")};
  }
  return value_of(value);
}

std::optional<OnMiss> policy_of(std::int64_t on_miss) {
  switch (on_miss) {
    case STOKER_ON_MISS_DEFAULT:
      return std::nullopt;
    case STOKER_ON_MISS_COMPILE:
      return OnMiss::compile;
    case STOKER_ON_MISS_WARN:
      return OnMiss::warn;
    case STOKER_ON_MISS_ERROR:
      return OnMiss::error;
    case STOKER_ON_MISS_FALLBACK:
      return OnMiss::fallback;
    default:
      throw InputError(fmt::format(
          "{} is not a miss policy; use one of the STOKER_ON_MISS_* constants", on_miss));
  }
}

Source source_of(const stoker_source* source) {
  const stoker_source given = read_sized(&need(source, "source"), "stoker_source");
  return {
      .text = &need(given.text, "source.text"),
      .entry = std::string(text_of(given.entry)),
      .flags = texts_of(given.flags, given.flag_count, "source.flags"),
      .defines = pairs_of(given.defines, given.define_count, "source.defines"),
      .include_dirs = texts_of(given.include_dirs, given.include_dir_count, "source.include_dirs"),
      .link_flags = texts_of(given.link_flags, given.link_flag_count, "source.link_flags"),
      .signature = std::string(text_of(given.signature)),
      .post_hook = std::string(text_of(given.post_hook)),
      .name = std::string(text_of(given.name)),
  };
}

std::vector<std::string> texts_of(const char* const* texts, std::size_t count,
                                  std::string_view what) {
  std::vector<std::string> result;
  for (const char* text : array_of(texts, count, what)) {
    if (text == nullptr) refuse_null(fmt::format("{}[{}]", what, result.size()));
    result.emplace_back(text);
  }
  return result;
}

TextValues pairs_of(const stoker_pair* pairs, std::size_t count, std::string_view what) {
  TextValues result;
  for (const auto& [name, value] : array_of(pairs, count, what)) {
    if (name == nullptr) refuse_null(fmt::format("{}[{}].name", what, result.size()));
    result.emplace_back(name, text_of(value));
  }
  return result;
}

std::vector<stoker_pair> pairs_into(const TextValues& values) {
  std::vector<stoker_pair> pairs;
  pairs.reserve(values.size());
  for (const auto& [name, value] : values) pairs.push_back({name.c_str(), value.c_str()});
  return pairs;
}

}  // namespace stoker::capi

stoker_status stoker_parse_dtype(const char* spelling, stoker_dtype* dtype) {
  using namespace stoker;
  return capi::guarded([&] {
    const std::string_view text = capi::text_of(spelling);
    const std::optional<DType> parsed = parse_dtype(text);
    if (!parsed) {
      throw InputError(unknown_name("dtype", text, {kDTypeNames.begin(), kDTypeNames.end()}));
    }
    capi::need(dtype, "dtype") = static_cast<stoker_dtype>(*parsed);
  });
}
