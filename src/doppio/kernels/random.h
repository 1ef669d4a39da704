#pragma once

#include <cmath>
#include <cstdint>

#include "doppio/base/attributes.h"

namespace doppio::kernels {

/// Random numbers by index, so that any thread of any device can make any of them: Philox4x32-10 (Salmon et al. 2011).
struct Random {
  uint64_t key;
  uint64_t series;

  struct Words {
    uint32_t word[4];
  };

  DOPPIO_HD Words words(uint64_t index) const {
    Words state{{low(index), high(index), low(series), high(series)}};
    for (uint32_t round = 0; round < 10; ++round) {
      const uint64_t first = uint64_t{0xd2511f53} * state.word[0];
      const uint64_t second = uint64_t{0xcd9e8d57} * state.word[2];
      state = {{high(second) ^ state.word[1] ^ (low(key) + round * 0x9e3779b9), low(second),
                high(first) ^ state.word[3] ^ (high(key) + round * 0xbb67ae85), low(first)}};
    }
    return state;
  }

  /// In [0, 1).
  DOPPIO_HD float uniform(uint64_t index) const { return unit(words(index).word[0]); }

  /// An integer in [0, limit). The bias is below limit / 2^64.
  DOPPIO_HD int64_t below(uint64_t index, int64_t limit) const {
    const Words drawn = words(index);
    return static_cast<int64_t>((uint64_t{drawn.word[0]} << 32 | drawn.word[1]) % static_cast<uint64_t>(limit));
  }

  DOPPIO_HD float normal(uint64_t index) const {
    constexpr float kTwoPi = 6.2831853F;
    const Words drawn = words(index);
    return std::sqrt(-2 * std::log(1 - unit(drawn.word[0]))) * std::cos(kTwoPi * unit(drawn.word[1]));
  }

 private:
  DOPPIO_HD static uint32_t low(uint64_t value) { return static_cast<uint32_t>(value); }
  DOPPIO_HD static uint32_t high(uint64_t value) { return static_cast<uint32_t>(value >> 32); }
  DOPPIO_HD static float unit(uint32_t word) { return static_cast<float>(word >> 8) * 0x1p-24F; }
};

}  // namespace doppio::kernels
