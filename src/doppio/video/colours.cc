#include "doppio/video/colours.h"

#include <algorithm>
#include <numeric>

namespace doppio::video {
namespace {

using Row = std::array<double, 4>;
using Matrix = std::array<Row, 3>;

// The principal components of ImageNet's colours, by channel, and their eigenvalues.
constexpr double kComponents[3][3] = {
    {-144.7125, 183.396, 102.2295}, {-148.104, -1.1475, -207.57}, {-148.818, -177.174, 107.1765}};
constexpr double kEigenvalues[3] = {0.2175, 0.0188, 0.0045};

Row grey_of(const Matrix& matrix) {
  Row grey{};
  for (size_t c = 0; c < 3; ++c) {
    for (size_t k = 0; k < 4; ++k) grey[k] += kGreyShares[c] * matrix[c][k];
  }
  return grey;
}

double mean_of(const Row& row, const View& clip) {
  double mean = row[3];
  for (int64_t c = 0; c < 3; ++c) {
    const View plane = clip.select(0, c);
    const int64_t total = std::accumulate(plane.raw<uint8_t>(), plane.raw<uint8_t>() + plane.count(), int64_t{0});
    mean += row[c] * static_cast<double>(total) / static_cast<double>(plane.count());
  }
  return mean;
}

}  // namespace

void Colours::write_matrix(float* out, const View& clip, const Draws& draws, int64_t view) const {
  Matrix matrix{{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};
  if (jitter) {
    enum Step : uint8_t { kSaturation, kBrightness, kContrast };
    Step order[] = {kSaturation, kBrightness, kContrast};
    for (int64_t i = draws.below(6, Draws::kJitterOrder, view); i > 0; --i) std::ranges::next_permutation(order);
    for (const Step step : order) {
      const double kept = 1 + std::array{saturation, brightness, contrast}[step] *
                                  (2 * draws.uniform(int{Draws::kJitter} + step, view) - 1);
      const Row toward =
          step == kSaturation ? grey_of(matrix) : Row{0, 0, 0, step == kContrast ? mean_of(grey_of(matrix), clip) : 0};
      for (Row& row : matrix)
        std::ranges::transform(row, toward, row.begin(), [&](double x, double b) { return kept * x + (1 - kept) * b; });
    }
  }
  for (int c = 0; c < 3; ++c) {
    for (int j = 0; j < 3 && lighting; ++j)
      matrix[c][3] +=
          kComponents[c][j] * kEigenvalues[j] * lighting_deviation * draws.normal(Draws::kLighting + j, view);
    matrix[c][3] -= normalisation.mean[c];
    for (const double factor : matrix[c]) *out++ = static_cast<float>(factor / normalisation.deviation[c]);
  }
}

}  // namespace doppio::video
