#pragma once

#include <initializer_list>

#include "doppio/base/function_ref.h"
#include "doppio/kernels/view.h"

namespace doppio::kernels {

inline constexpr int kMaxOperands = 9;

/// The fewest nested loops that visit several views of one shape together.
/// Dimension 0 is the innermost, there is always one, and strides count bytes.
struct Loop {
  struct Dimension {
    int64_t size;
    int64_t strides[kMaxOperands];
  };

  /// Walks forward through the memory of the first view, to which the others broadcast.
  explicit Loop(std::initializer_list<const View*> views);

  int64_t count() const;
  bool is_dense(int operand) const { return dims[0].strides[operand] == widths[operand]; }
  /// The dimension along which an operand's elements are closest, leaving out those that it is broadcast over.
  int fastest_dimension(int operand) const;
  /// The innermost dimension, other than the first, along which an operand is broadcast.
  std::optional<int> repeating_dimension(int operand) const;
  /// The largest power of two, up to `limit`, that divides the addresses at which an operand's innermost runs start.
  int64_t alignment(int operand, int64_t limit) const;

  /// `count` indices of one dimension from `start`.
  Loop part(int dimension, int64_t start, int64_t count) const;
  /// Cuts it into loops of at most `limit` elements.
  void split(int64_t limit, FunctionRef<void(const Loop&)> body) const;
  /// For a copy: fuses neighbours that are adjacent in every operand into elements of up to `limit` bytes.
  void widen_elements(int64_t limit);

  int operands = 0;
  int rank = 0;
  std::byte* data[kMaxOperands];
  int64_t widths[kMaxOperands];
  Dimension dims[kMaxDims];
};

}  // namespace doppio::kernels
