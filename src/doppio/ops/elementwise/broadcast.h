#pragma once

#include "doppio/op/operator.h"

namespace doppio::ops {

/// How the two inputs of a binary operator line up: by NumPy's rule, or by Caffe2's older one.
class Broadcast {
 public:
  Broadcast() = default;
  explicit Broadcast(bool legacy_by_default) : legacy_(legacy_by_default) {}

  void describe(Schema& s);

  /// B, with axes such that NumPy's rule gives the right result.
  View aligned(const View& a, const View& b) const;
  TensorType result(const View& a, const View& b) const;

 private:
  bool legacy_ = false;
  int64_t axis_ = -1;
  std::string axis_letter_;
  std::string order_ = "NCHW";
};

}  // namespace doppio::ops
