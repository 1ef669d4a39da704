#include "doppio/video/sampling.h"

#include "doppio/base/check.h"
#include "doppio/base/integers.h"

namespace doppio::video {
namespace {

/// The rows and columns of multi_crop, in halves of the margins.
constexpr std::pair<int, int> kPlaces[] = {{0, 0}, {0, 1}, {0, 2}, {1, 1}, {2, 0}, {2, 1}, {2, 2}};
constexpr int64_t kPlaceCount = std::size(kPlaces);

Size covering(Size size, Size least) {
  if (least.height * size.width > least.width * size.height)
    return {least.height, ceil_div(size.width * least.height, size.height)};
  return {ceil_div(size.height * least.width, size.width), least.width};
}

}  // namespace

std::vector<int64_t> Timing::starts(int64_t frames, int64_t span, int64_t recorded, const Draws& draws) const {
  const int64_t slack = std::max<int64_t>(frames - span, 0);
  std::vector<int64_t> chosen = positions;
  for (int64_t clip = std::ssize(positions); clip < clips; ++clip) {
    chosen.push_back(start == kRandom   ? draws.below(slack + 1, Draws::kStart)
                     : start == kSpread ? clip * slack / std::max<int64_t>(clips - 1, 1)
                                        : recorded);
  }
  for (const int64_t first : chosen)
    require(first >= 0 && first < frames, "a clip starts at frame {}, but there are {}", first, frames);
  return chosen;
}

int64_t Framing::crops() const { return multi_crop ? 2 * kPlaceCount : spread_crops; }

Size Framing::scaled(Size upright, const Draws& draws) const {
  if (!short_edges.empty()) {
    const int64_t edge = short_edges[draws.below(std::ssize(short_edges), Draws::kScale)];
    return covering(upright, {edge, edge});
  }
  if (resize != kNative) return resize == kExact ? target : covering(upright, target);
  return upright.height >= crop.height && upright.width >= crop.width ? upright : covering(upright, crop);
}

Crop Framing::crop_of(Size scaled, int64_t clip, int64_t index, const Draws& draws) const {
  const Size margin{scaled.height - crop.height, scaled.width - crop.width};
  if (multi_crop) {
    const auto [row, column] = kPlaces[index % kPlaceCount];
    return {scaled, crop, margin.height * row / 2, margin.width * column / 2, index >= kPlaceCount};
  }
  const int64_t view = clip * spread_crops + index;
  Crop chosen{scaled, crop, margin.height / 2, margin.width / 2,
              random_mirror && draws.below(2, Draws::kMirror, view) == 1};
  if (random_crop) {
    chosen.top = draws.below(margin.height + 1, Draws::kTop, view);
    chosen.left = draws.below(margin.width + 1, Draws::kLeft, view);
  } else if (spread_crops > 1) {
    const bool tall = scaled.height > scaled.width;
    (tall ? chosen.top : chosen.left) = (tall ? margin.height : margin.width) * index / (spread_crops - 1);
  }
  return chosen;
}

}  // namespace doppio::video
