#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include <stoker/runtime.hpp>

#include "runtime/api/python/interpreter.hpp"

// The library's plain structs as the dataclasses of stoker/records.py.

namespace stoker::python {

Source source_from_python(nb::handle source);

inline nb::object to_python(const std::string& text) { return text_to_python(text); }
nb::object to_python(const TextValues& values);
nb::object to_python(const Facts& facts);
nb::object to_python(const Dim3& extent);
nb::object to_python(Access access);
nb::object to_python(const BackendStatus& status);
nb::object to_python(const Binary& binary);
nb::object to_python(const CallLayout& layout);
nb::object to_python(const CallLayout::TensorSpec& tensor);
nb::object to_python(const DeviceInfo& device);
nb::object to_python(const Explanation& explanation);
nb::object to_python(const Fit& fit);
nb::object to_python(const KernelInfo& kernel);
nb::object to_python(const Miss& miss);
nb::object to_python(const PrewarmProgress& progress);
nb::object to_python(const PrewarmReport& report);
nb::object to_python(const PrewarmReport::Failure& failure);
nb::object to_python(const RemoteStatus& status);
nb::object to_python(const PrewarmReport::Spill& spill);
nb::object to_python(const RemovalReport& report);
nb::object to_python(const SettingInfo& setting);
nb::object to_python(const Source& source);
nb::object to_python(const StoreStats& stats);
nb::object to_python(const StoreStats::Layer& layer);
nb::object to_python(const StoredDetails& details);
nb::object to_python(const StoredKernel& kernel);
nb::object to_python(const TemplateInfo& info);
nb::object to_python(const TransferReport& report);
nb::object to_python(const Timing& timing);
nb::object to_python(const TuneCandidate& candidate);
nb::object to_python(const TuneProgress& progress);
nb::object to_python(const TuneReport& report);
nb::object to_python(const Tuning& tuning);
nb::object to_python(const VerifyReport& report);

inline nb::object to_python(nb::object object) { return object; }

template <typename Number>
  requires std::is_arithmetic_v<Number>
nb::object to_python(Number number) {
  return nb::cast(number);
}

template <typename T>
nb::object to_python(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(to_python(item));
  return list;
}

template <typename T>
nb::object to_python(const std::optional<T>& item) {
  return item ? to_python(*item) : nb::none();
}

}  // namespace stoker::python
