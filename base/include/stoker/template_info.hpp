#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <stoker/argument.hpp>
#include <stoker/value.hpp>

namespace stoker {

// A template as a listing shows it.
struct TemplateInfo {
  struct Field {
    std::string name;
    std::string description;  // Such as "int, at least 1" or "out tensor dtype[rows, cols]".
  };

  std::string name;
  std::string description;
  std::string folder;                 // Empty for a built-in.
  std::vector<std::string> sections;  // "cuda", "ascend"
  std::vector<Field> params;
  std::vector<Field> dims;
  std::vector<Field> args;
  TextValues example;
  // The dtype of each tensor among `args` as the template writes it, often the name of a param.
  TextValues tensor_dtypes;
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
    bool out = false;
  };

  TextValues values;                // Every param, dim and scalar.
  std::vector<TensorSpec> tensors;  // In the order of `args`.
};

}  // namespace stoker
