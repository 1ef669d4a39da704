#pragma once

#include <set>

#include "doppio/graph/gradients.h"

namespace doppio::graph {

/// Names the values of a backward pass. Each is written under a placeholder, and once the pass is whole gets the name
/// that it wished for, unless a value that is alive at the same time has it.
class GradientNames {
 public:
  void reserve(const std::string& name);
  /// A name that no blob has, or will get.
  std::string reserve_like(const std::string& name);

  std::string placeholder(std::string wish);
  /// A real name wishes for itself.
  std::string wish_of(const std::string& name) const;
  void set_wish(const std::string& placeholder, std::string wish) {
    slots_[index_of(placeholder)].wish = std::move(wish);
  }
  static bool is_placeholder(const std::string& name) { return name.starts_with('\0'); }

  /// Replaces every placeholder.
  void resolve(BackwardPass& pass);

 private:
  struct Slot {
    std::string wish;
    // The operators that write it, and that read it last.
    size_t first = 0;
    size_t last = 0;
    std::string name;
  };

  static size_t index_of(const std::string& placeholder) { return std::stoul(placeholder.substr(1)); }
  Slot* find(const std::string& name) { return is_placeholder(name) ? &slots_[index_of(name)] : nullptr; }
  bool can_take(const Slot& slot, const std::string& name);
  void assign(Slot& slot);

  std::set<std::string> taken_;
  std::vector<Slot> slots_;
  /// For each name, the values that have it, by the operator that writes them.
  std::map<std::string, std::map<size_t, const Slot*>> holders_;
  /// For each name, how many variants of it were made up.
  std::map<std::string, size_t> variants_;
};

}  // namespace doppio::graph
