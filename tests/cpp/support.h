#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "doppio/doppio.h"

namespace doppio {

using testing::ElementsAre;

inline auto fails_with(const char* text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

/// The CPU, and the first GPU if there is one.
inline std::vector<Device> devices() {
  return has_gpu() ? std::vector{Device::cpu(), Device::cuda()} : std::vector{Device::cpu()};
}

}  // namespace doppio
