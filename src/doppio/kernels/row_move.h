#pragma once

#include <cstdint>

#include "doppio/base/attributes.h"

namespace doppio::kernels {

/// What `move_rows` does for one row: columns [begin, end) of `dst` come from the start of `src`, and the others
/// become zero. A null `dst` skips the row.
template <class T>
struct RowMove {
  T* dst;
  const T* src;
  int64_t begin;
  int64_t end;
};

/// The pointer if `flag` is 1, and null if it is 0, with no branch.
template <class T>
DOPPIO_HD T* keep_if(int64_t flag, T* pointer) {
  return reinterpret_cast<T*>(reinterpret_cast<intptr_t>(pointer) & -flag);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace doppio::kernels
