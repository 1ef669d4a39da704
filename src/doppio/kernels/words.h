// Code that only moves elements is specialised by their width, not their type.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace doppio::kernels {

struct alignas(16) Word16 {
  uint32_t parts[4];
};

/// Several elements that move in one instruction.
template <class T, int Lanes>
struct alignas(sizeof(T) * Lanes) Packet {
  T lanes[Lanes];
};

/// The widest word, of at most 16 bytes, that divides all these sizes and addresses.
inline int64_t common_word(std::initializer_list<int64_t> values) {
  int64_t bits = sizeof(Word16);
  for (const int64_t value : values) bits |= value;
  return bits & -bits;
}

/// Calls `body.operator()<T>()` with a type of `width` bytes.
template <class Body>
void dispatch_word(int64_t width, const Body& body) {
  switch (width) {
    case 1: return body.template operator()<uint8_t>();
    case 2: return body.template operator()<uint16_t>();
    case 4: return body.template operator()<uint32_t>();
    case 8: return body.template operator()<uint64_t>();
    default: return body.template operator()<Word16>();
  }
}

}  // namespace doppio::kernels
