#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <stoker/argument.hpp>
#include <stoker/value.hpp>

namespace stoker {

// In the order of Argument's alternatives.
enum class ArgumentKind : std::uint8_t { tensor, scalar, bytes };

// What a kernel does with a tensor. A workspace's content means nothing before or after a call.
enum class Access : std::uint8_t { in, out, inout, workspace };

// A template as a listing shows it.
struct TemplateInfo {
  struct Field {
    std::string name;
    std::string description;  // Such as "int, at least 1".
  };

  // Expressions are as the template writes them.
  struct Arg {
    std::string name;
    std::string description;  // Such as "out tensor dtype[rows, cols]".
    ArgumentKind kind = ArgumentKind::tensor;
    Access access = Access::in;
    std::string dtype;  // Of a tensor or scalar. Often the name of a param.
    std::optional<std::vector<std::string>> shape;
    std::string condition;    // Of a tensor that only some calls pass.
    bool is_implied = false;  // A scalar that takes the value of a param or dim.
    std::uint32_t size = 0;   // Of a struct.
    std::uint32_t align = 0;
  };

  std::string name;
  std::string description;
  std::string folder;                 // Empty for a built-in.
  std::vector<std::string> sections;  // "cuda", "ascend"
  std::vector<Field> params;
  std::vector<Field> dims;
  std::vector<Arg> args;
  TextValues example;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// What one call of a template needs, for a caller that has to make the tensors.
struct CallLayout {
  struct TensorSpec {
    std::string name;
    DType dtype;
    std::vector<std::int64_t> shape;
    Access access = Access::in;
    // The template's rule for generating test data, from an element's index and a random number
    // below 2^31. May be empty. Throws InputError.
    std::function<double(std::int64_t index, std::int64_t random)> fill;

    bool is_read() const { return access == Access::in || access == Access::inout; }
    bool is_result() const { return access == Access::out || access == Access::inout; }
  };

  TextValues values;  // Every param, dim and scalar.
  // In the order of `args`, without the optional ones that the call leaves out.
  std::vector<TensorSpec> tensors;
};

}  // namespace stoker
