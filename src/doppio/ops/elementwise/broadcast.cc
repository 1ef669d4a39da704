#include "doppio/ops/elementwise/broadcast.h"

namespace doppio::ops {

void Broadcast::describe(Schema& s) {
  s.attribute("broadcast", legacy_, "match B to a run of A's axes, instead of broadcasting as NumPy does");
  if (!legacy_ && !s.documenting()) return;
  s.attribute("axis", axis_, "with broadcast, where the run starts; -1 puts it at the end").at_least(-1);
  s.attribute("axis_str", axis_letter_, "with broadcast, that axis as a letter of order");
  s.attribute("order", order_, "a letter for each of A's axes");
  if (axis_letter_.empty()) return;
  require(axis_ == -1, "give axis or axis_str, not both");
  require(axis_letter_.size() == 1 && order_.contains(axis_letter_),
          "axis_str \"{}\" is not one letter of order \"{}\"", axis_letter_, order_);
  axis_ = static_cast<int64_t>(order_.find(axis_letter_));
}

View Broadcast::aligned(const View& a, const View& b) const {
  if (!legacy_) return b;
  if (b.count() == 1) return {b.raw(), b.dtype(), {}};
  const int64_t start = axis_ == -1 ? a.rank() - b.rank() : axis_;
  const auto check = [&](bool holds) { require(holds, "{} does not match {} from axis {}", b, a, start); };
  check(start >= 0 && start < a.rank());
  View result = b;
  while (result.shape().back() == 1) result = result.select(-1, 0);
  check(start + result.rank() <= a.rank());
  for (int i = 0; i < result.rank(); ++i) check(result.shape()[i] == 1 || result.shape()[i] == a.shape()[start + i]);
  while (start + result.rank() < a.rank()) result = result.unsqueeze(result.rank());
  return result;
}

TensorType Broadcast::result(const View& a, const View& b) const {
  const Dims shape = broadcast_shapes(a.shape(), aligned(a, b).shape());
  if (shape == a.shape()) return TensorType::like(a);
  return shape == b.shape() ? TensorType::like(b) : TensorType{a.dtype(), shape};
}

}  // namespace doppio::ops
