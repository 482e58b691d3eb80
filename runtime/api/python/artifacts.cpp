#include "runtime/api/python/artifacts.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <stoker/artifacts.hpp>

#include "runtime/api/python/session.hpp"

namespace stoker::python {
namespace {

// Python says when a claim ends, since its objects may be collected late. The GIL guards it.
struct HeldClaim {
  std::optional<ArtifactClaim> claim;
};

nb::object get_artifact(const Artifacts& self, const std::string& key) {
  const auto files = blocking([&] { return self.get(key); });
  if (!files) return nb::none();
  nb::dict result;
  for (const auto& [name, bytes] : *files)
    result[text_to_python(name)] = nb::bytes(bytes.data(), bytes.size());
  return result;
}

void put_artifact(const Artifacts& self, const std::string& key, const std::string& name,
                  const std::map<std::string, nb::bytes>& given, double compile_seconds) {
  ArtifactFiles files;
  for (const auto& [file, bytes] : given) files[file].assign(bytes.c_str(), bytes.size());
  blocking([&] { self.put(key, name, files, compile_seconds); });
}

}  // namespace

void bind_artifacts(nb::module_& module) {
  nb::class_<HeldClaim>(module, "Claim").def("release", [](HeldClaim& self) {
    std::optional<ArtifactClaim> claim = std::exchange(self.claim, std::nullopt);
    blocking([&] { claim.reset(); });
  });

  nb::class_<Artifacts>(module, "Artifacts")
      .def("__init__",
           [](Artifacts* self, std::string jit, TextMap settings, const std::string& logger) {
             new (self) Artifacts(std::move(jit), {.settings = std::move(settings),
                                                   .log = log_to(logger),
                                                   .around_wait = around_wait});
           })
      .def("get", get_artifact)
      .def("extract",
           [](const Artifacts& self, const std::string& key, const std::string& directory) {
             return blocking([&] { return self.extract(key, directory); });
           })
      .def("claim",
           [](const Artifacts& self, const std::string& key,
              const std::string& name) -> std::optional<HeldClaim> {
             auto claim = blocking([&] { return self.claim(key, name); });
             if (!claim) return std::nullopt;
             return HeldClaim{std::move(claim)};
           })
      .def("put", put_artifact)
      .def("pass_on",
           [](const Artifacts& self, const std::string& name, const std::string& reason) {
             blocking([&] { self.pass_on(name, reason); });
           });
}

}  // namespace stoker::python
