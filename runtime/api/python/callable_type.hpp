#pragma once

#include <Python.h>
#include <structmember.h>

#include <array>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/api/python/interpreter.hpp"

namespace stoker::python {

// A Python type whose instances hold an `Object` and are called through vectorcall, which spares a
// warm call a tuple and a dict. In the stable ABI, nanobind's own classes cannot do that.
// `Object::session()` gives the one Python object through which it can be part of a cycle.
template <typename Object>
class CallableType {
 public:
  // `name` is the full one, such as "stoker._native.Kernel". It must outlive the type.
  static nb::object create(const char* name, vectorcallfunc call,
                           std::initializer_list<PyType_Slot> more) {
    static std::array<PyMemberDef, 2> members = {
        {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Instance, call), READONLY, nullptr}, {}}};
    std::vector<PyType_Slot> slots = more;
    slots.insert(slots.end(), {{Py_tp_members, members.data()},
                               {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                               {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                               {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                               {}});
    PyType_Spec spec = {name, sizeof(Instance), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                            Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                        slots.data()};
    call_ = call;
    type_ = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
    if (type_ == nullptr) throw nb::python_error();
    return nb::borrow(reinterpret_cast<PyObject*>(type_));
  }

  static nb::object make(Object object) {
    Instance* const instance = PyObject_GC_New(Instance, type_);
    if (instance == nullptr) throw nb::python_error();
    instance->call = call_;
    new (instance->storage.data()) Object(std::move(object));
    PyObject_GC_Track(instance);
    return nb::steal(&instance->head);
  }

  static bool holds(PyObject* self) { return Py_TYPE(self) == type_; }
  static Object& of(PyObject* self) {
    return *std::launder(
        reinterpret_cast<Object*>(reinterpret_cast<Instance*>(self)->storage.data()));
  }

 private:
  struct Instance {
    PyObject head;
    vectorcallfunc call;
    alignas(Object) std::array<std::byte, sizeof(Object)> storage;
  };

  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(of(self).session());
    return 0;
  }

  static void destroy(PyObject* self) {
    PyObject_GC_UnTrack(self);
    std::destroy_at(&of(self));
    PyObject_GC_Del(self);
    Py_DECREF(reinterpret_cast<PyObject*>(type_));
  }

  static inline PyTypeObject* type_ = nullptr;
  static inline vectorcallfunc call_ = nullptr;
};

}  // namespace stoker::python
