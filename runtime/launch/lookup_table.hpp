#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <vector>

#include "base/digest.hpp"

namespace stoker::core {

// A map that only grows. find() takes no lock; the caller serializes insert().
template <typename T>
class LookupTable {
 public:
  LookupTable() : slots_(&generations_.emplace_back(64)) {}

  const T* find(const Digest& key) const {
    const Slots& slots = *slots_.load(std::memory_order_acquire);
    for (std::size_t i = key.low;; ++i) {
      const Node* node = slots[i & (slots.size() - 1)].load(std::memory_order_acquire);
      if (node == nullptr) return nullptr;
      if (node->key == key) return &node->value;
    }
  }

  // Returns the value under the key, which is an earlier one if there is one. It never moves.
  const T& insert(const Digest& key, T value) {
    if (const T* earlier = find(key)) return *earlier;
    const Node& node = nodes_.emplace_back(Node{key, std::move(value)});
    if (2 * nodes_.size() <= generations_.back().size()) {
      place(generations_.back(), node);
    } else {
      Slots& larger = generations_.emplace_back(2 * generations_.back().size());
      for (const Node& each : nodes_) place(larger, each);
      slots_.store(&larger, std::memory_order_release);
    }
    return node.value;
  }

  // The caller serializes it with insert().
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Node& node : nodes_) visit(node.value);
  }

 private:
  struct Node {
    Digest key;
    T value;
  };
  using Slots = std::vector<std::atomic<const Node*>>;

  static void place(Slots& slots, const Node& node) {
    std::size_t i = node.key.low;
    while (slots[i & (slots.size() - 1)].load(std::memory_order_relaxed) != nullptr) ++i;
    slots[i & (slots.size() - 1)].store(&node, std::memory_order_release);
  }

  std::deque<Node> nodes_;
  std::deque<Slots> generations_;  // Outgrown ones stay, since a reader may still be in them.
  std::atomic<const Slots*> slots_;
};

}  // namespace stoker::core
