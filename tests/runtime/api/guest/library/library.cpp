#include "tests/runtime/api/guest/library/library.hpp"

#include <optional>

#include <stoker/stoker.hpp>

namespace stoker::test {
namespace {

Source source_for(int number) {
  return {.text = "__global__ void put(int* y) { *y = " + std::to_string(number) + "; }",
          .entry = "put"};
}

class Library final : public GuestLibrary {
 public:
  void start() override { runtime_.emplace(RuntimeOptions{.prefix = PREFIX}); }
  void stop() override { runtime_.reset(); }

  std::string setting(const std::string& name) override {
    for (const SettingInfo& setting : runtime_->settings()) {
      if (setting.name == name) return setting.value;
    }
    return {};
  }

  std::size_t fill_store(const std::string& target) override {
    runtime_->compile(source_for(1), target);
    runtime_->why(source_for(2), target);
    runtime_->prewarm({.items = {source_for(2)}}, {.targets = {target}});
    const Store store = runtime_->store();
    store.stats();
    store.verify();
    store.collect_garbage();
    return store.list().size();
  }

  int device_count() override { return runtime_->device_count(); }

  std::string run(int number) override {
    try {
      const Kernel kernel = runtime_->kernel(source_for(number));
      int result = 0;
      kernel.launch({.grid = {1}, .block = {1}}, &result);
      runtime_->current_device().synchronize();
      return (kernel.was_compiled() ? "compiled " : "cached ") + std::to_string(result);
    } catch (const MissError&) {
      return "missed";
    }
  }

 private:
  std::optional<Runtime> runtime_;
};

}  // namespace

extern "C" GuestLibrary* the_library() {
  static Library library;
  return &library;
}

}  // namespace stoker::test
