#include "doppio/graph/gradient_names.h"

#include <algorithm>

namespace doppio::graph {

void GradientNames::reserve(const std::string& name) {
  require(!is_placeholder(name), "a name cannot start with a zero byte");
  taken_.insert(name);
}

std::string GradientNames::reserve_like(const std::string& name) {
  std::string unused = name;
  while (!taken_.insert(unused).second) unused = text("{}_{}", name, ++variants_[name]);
  return unused;
}

std::string GradientNames::placeholder(std::string wish) {
  slots_.push_back({std::move(wish)});
  return '\0' + std::to_string(slots_.size() - 1);
}

std::string GradientNames::wish_of(const std::string& name) const {
  return is_placeholder(name) ? slots_[index_of(name)].wish : name;
}

bool GradientNames::can_take(const Slot& slot, const std::string& name) {
  if (taken_.contains(name)) return false;
  // An operator may write the name that it is the last to read.
  const auto ends_before = [](const Slot& a, const Slot& b) { return a.first < b.first && a.last <= b.first; };
  const auto& holders = holders_[name];
  const auto next = holders.lower_bound(slot.first);
  return (next == holders.end() || ends_before(slot, *next->second)) &&
         (next == holders.begin() || ends_before(*std::prev(next)->second, slot));
}

void GradientNames::assign(Slot& slot) {
  // Only so many names are tried again, since all the terms of a long sum are alive at once.
  constexpr size_t kReused = 16;
  slot.name = slot.wish;
  for (size_t split = 0; !can_take(slot, slot.name); ++split)
    slot.name = text("_{}_autosplit_{}", slot.wish, split < kReused ? split : kReused + variants_[slot.wish]++);
  holders_[slot.name].emplace(slot.first, &slot);
}

void GradientNames::resolve(BackwardPass& pass) {
  for (size_t i = 0; i < pass.operators.size(); ++i) {
    for (const std::string& name : pass.operators[i].op.inputs) {
      if (Slot* slot = find(name)) slot->last = i;
    }
    for (const std::string& name : pass.operators[i].op.outputs) {
      if (Slot* slot = find(name)) slot->first = slot->last = i;
    }
  }
  for (const auto& [blob, gradient] : pass.gradients) {
    for (Slot* slot : {find(gradient.values), find(gradient.indices)}) {
      if (slot != nullptr) slot->last = SIZE_MAX;
    }
  }

  const auto replace = [&](std::string& name) {
    Slot* slot = find(name);
    if (slot == nullptr) return;
    if (slot->name.empty()) assign(*slot);
    name = slot->name;
  };
  // Programs fetch X_grad, so the gradient of X chooses first.
  for (auto& [blob, gradient] : pass.gradients) {
    if (wish_of(gradient.values) == blob + "_grad") replace(gradient.values);
  }
  for (AddedOperator& added : pass.operators) {
    std::ranges::for_each(added.op.inputs, replace);
    std::ranges::for_each(added.op.outputs, replace);
  }
  for (auto& [blob, gradient] : pass.gradients) {
    replace(gradient.values);
    replace(gradient.indices);
  }
}

}  // namespace doppio::graph
