#include "doppio/video/flow.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "doppio/base/interrupt.h"

namespace doppio::video {
namespace {

std::vector<uint8_t> to_grey(const View& rgb) {
  const int64_t pixels = rgb.size(2) * rgb.size(3);
  std::vector<uint8_t> grey(rgb.size(0) * pixels);
  for (int64_t i = 0; i < std::ssize(grey); ++i) {
    const uint8_t* const red = rgb.raw<uint8_t>() + i / pixels * 3 * pixels + i % pixels;
    grey[i] = static_cast<uint8_t>(
        std::lround(kGreyShares[0] * red[0] + kGreyShares[1] * red[pixels] + kGreyShares[2] * red[2 * pixels]));
  }
  return grey;
}

/// Each pixel adds the next flow at the place to which it has moved.
void chain(std::vector<float>& total, const std::vector<float>& next, Size size) {
  const auto moved = [](int64_t from, float by, int64_t limit) {
    return std::clamp<int64_t>(std::lround(static_cast<float>(from) + by), 0, limit - 1);
  };
  for (int64_t i = 0; i < size.height * size.width; ++i) {
    const int64_t to = moved(i / size.width, total[2 * i + 1], size.height) * size.width +
                       moved(i % size.width, total[2 * i], size.width);
    total[2 * i] += next[2 * to];
    total[2 * i + 1] += next[2 * to + 1];
  }
}

}  // namespace

std::vector<int64_t> Flow::frames() const {
  std::set<int64_t> read;
  for (int64_t step = 0; step < length; ++step) {
    for (int64_t offset = 0; offset <= gap; offset += chained ? 1 : gap) read.insert(step * stride + offset);
  }
  return {read.begin(), read.end()};
}

void Flow::compute(const View& out, const View& rgb) const {
  const Size size{rgb.size(2), rgb.size(3)};
  const int64_t pixels = size.height * size.width;
  const std::vector<uint8_t> grey = to_grey(rgb);
  const std::vector<int64_t> held = frames();
  const auto slot = [&](int64_t frame) { return std::ranges::lower_bound(held, frame) - held.begin(); };
  const int64_t hop = chained ? 1 : gap;
  std::map<int64_t, std::vector<float>> hops;  // by their first frames, since steps may overlap
  const auto hop_from = [&](int64_t frame) -> const std::vector<float>& {
    poll_interrupt();
    const auto [place, added] = hops.try_emplace(frame, 2 * pixels);
    if (added)
      flow_module().flow(static_cast<FlowMethod>(method), size, &grey[slot(frame) * pixels],
                         &grey[slot(frame + hop) * pixels], place->second.data());
    return place->second;
  };
  for (int64_t step = 0; step < length; ++step) {
    const int64_t first = step * stride;
    hops.erase(hops.begin(), hops.lower_bound(first));
    std::vector<float> total = hop_from(first);
    for (int64_t offset = hop; offset < gap; ++offset) chain(total, hop_from(first + offset), size);
    const int64_t frame = slot(first);
    const auto plane = [&](int64_t channel) { return out.raw<float>() + (channel * length + step) * pixels; };
    for (int64_t c = 0; c < channels(); ++c) {
      for (int64_t i = 0; i < pixels; ++i) {
        const float value =
            c < 2 ? total[2 * i + c]
            : extra == kMagnitude
                ? std::abs(plane(0)[i]) + std::abs(plane(1)[i])
                : static_cast<float>(extra == kGrey ? grey[frame * pixels + i]
                                                    : rgb.raw<uint8_t>()[(3 * frame + c - 2) * pixels + i]);
        plane(c)[i] = normalisation.apply(value, c);
      }
    }
  }
}

}  // namespace doppio::video
