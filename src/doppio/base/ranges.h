#pragma once

#include <algorithm>

namespace doppio {

template <class Range, class T>
bool contains(const Range& items, const T& value) {
  return std::ranges::find(items, value) != std::ranges::end(items);
}

}  // namespace doppio
