#include "doppio/graph/gradient_names.h"

#include <algorithm>

namespace doppio::graph {

std::string GradientNames::reserve_like(const std::string& name) {
  std::string unused = name;
  while (!taken_.insert(unused).second) unused += '_';
  return unused;
}

std::string GradientNames::placeholder(std::string wish) {
  slots_.push_back({std::move(wish)});
  return '\0' + std::to_string(slots_.size() - 1);
}

const std::string& GradientNames::wish_of(const std::string& name) const {
  return is_placeholder(name) ? slots_[index_of(name)].wish : name;
}

void GradientNames::assign(Slot& slot) {
  // An operator may write the name that it is the last to read.
  const auto ends_before = [](const Slot& a, const Slot& b) { return a.first < b.first && a.last <= b.first; };
  const auto is_apart = [&](const Slot* other) { return ends_before(*other, slot) || ends_before(slot, *other); };
  slot.name = slot.wish;
  for (size_t split = 0; taken_.contains(slot.name) || !std::ranges::all_of(holders_[slot.name], is_apart); ++split)
    slot.name = text("_{}_autosplit_{}", slot.wish, split);
  holders_[slot.name].push_back(&slot);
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
