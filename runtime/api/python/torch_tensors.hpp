#pragma once

#include <cstdint>

#include "runtime/api/python/interpreter.hpp"

// What PyTorch knows about a tensor and DLPack does not carry. All of it needs the GIL.

namespace stoker::python::torch {

struct Traits {
  bool is_lazy = false;       // Its values are the negatives or conjugates of those in its memory.
  bool is_inference = false;  // Autograd keeps no record of it.
};

Traits traits_of(PyObject* tensor);

// A fake tensor, a DTensor and one whose storage was freed have a null base address, but a slice of
// them does not: its address is its offset.
bool lacks_storage(PyObject* tensor, const void* address, std::uint32_t element_bytes);

// Whether autograd would go on computing gradients as if the tensor had not been overwritten.
bool is_in_graph(PyObject* tensor);
// Makes backward() fail if it needs the tensor's earlier values, as an in-place operator does.
void mark_written(PyObject* tensor);

bool is_pinned(PyObject* tensor);

}  // namespace stoker::python::torch
