// The matrix product at the heart of the CPU's convolutions.
#pragma once

#include <cstdint>

#include "doppio/base/function_ref.h"

namespace doppio::dnn::cpu {

inline constexpr int64_t kWidestPanel = 32;

/// The columns that are multiplied at once, which are two of this processor's vectors.
int64_t panel_width();
/// The rows that are multiplied at once.
int64_t strip_height();

template <class T>
struct Rows {
  T* data = nullptr;
  int64_t pitch = 0;

  T* operator[](int64_t row) const { return data + row * pitch; }
  /// Null stays null.
  Rows from(int64_t row, int64_t column) const { return {data == nullptr ? nullptr : (*this)[row] + column, pitch}; }
};

/// out = a panel + addend + bias, perhaps rectified. The addend and the bias may be null.
struct PanelProduct {
  Rows<float> out;
  Rows<const float> a;
  const float* panel;  ///< (depth, panel_width())
  int64_t rows;
  int64_t depth;
  int64_t columns;  ///< all or half of the panel's
  Rows<const float> addend;
  const float* bias = nullptr;
  bool relu = false;
  /// Memory that is brought into the cache meanwhile.
  const float* ahead = nullptr;
  const float* ahead_end = nullptr;
};

void multiply(const PanelProduct& product);

/// One thread's part of a product.
struct Share {
  int64_t first_row, end_row;
  int64_t first_panel, end_panel;
};

/// What a product costs, counted in multiplications.
struct Costs {
  int64_t rows, panels;
  int64_t per_element;  ///< of the result
  int64_t per_row;      ///< to get it ready, on each thread that needs it
  int64_t per_column;   ///< the same
};

/// Splits a product among the threads so that it ends soonest. Each gets `floats` of memory for itself.
void share_product(const Costs& costs, int64_t floats, FunctionRef<void(const Share&, float* memory)> work);

}  // namespace doppio::dnn::cpu
