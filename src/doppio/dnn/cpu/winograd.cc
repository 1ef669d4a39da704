// The weights are transformed as they are used. Stored, they would be four times as large, and slower to fetch.
#include <array>

#include "doppio/base/integers.h"
#include "doppio/dnn/cpu/layers.h"
#include "doppio/dnn/cpu/multiply.h"
#include "doppio/dnn/geometry.h"

#undef DOPPIO_TRANSFORM
#define DOPPIO_TRANSFORM HWY_INLINE
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/dnn/cpu/winograd.cc"
#include <hwy/foreach_target.h>

#include "doppio/dnn/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::dnn::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanel = 2 * kLanes;
constexpr int64_t kBlockTiles = 48;
constexpr int64_t kPieceChannels = 64;

HWY_INLINE Vector scaled_plus(float factor, Vector a, Vector b) { return hn::MulAdd(hn::Set(Floats(), factor), a, b); }
HWY_INLINE Vector scaled(float factor, Vector a) { return hn::Mul(hn::Set(Floats(), factor), a); }

#include "doppio/dnn/winograd-inl.h"

/// One of the six rows of the transformed weights, as (column, channel, filter). `taps` is (tap, channel, filter).
template <int Row>
HWY_NOINLINE void transform_weight_row(Rows<float> out, Rows<const float> taps, int64_t floats) {
  const Floats d;
  for (int64_t i = 0; i < floats; i += kLanes) {
    const auto column = [&](int w) {
      return transform_weights(hn::LoadU(d, taps[w] + i), hn::LoadU(d, taps[3 + w] + i),
                               hn::LoadU(d, taps[6 + w] + i))[Row];
    };
    const Line row = transform_weights(column(0), column(1), column(2));
    for (int j = 0; j < kPatch; ++j) hn::StoreU(row[j], d, out[j] + i);
  }
}

class Winograd {
 public:
  explicit Winograd(const Convolution& problem)
      : problem_(problem),
        geometry_(problem.y, problem.x, problem.window),
        x_(*Pixels::of(problem.x)),
        y_(*Pixels::of(problem.y)),
        down_(ceil_div(geometry_.height().out, kTile)),
        across_(ceil_div(geometry_.width().out, kTile)),
        tiles_(y_.count / (geometry_.height().out * geometry_.width().out) * down_ * across_),
        block_(std::min(kBlockTiles, tiles_)),
        piece_(round_up(ceil_div(x_.channels, ceil_div(x_.channels, kPieceChannels)), kLanes)) {
    if (const auto& residual = problem.epilogue.residual)
      residual_ = {residual->raw<float>(), Pixels::of(*residual)->pitch};
  }

  void run() const {
    const int64_t channels = x_.channels;
    // Each stride has a spare cache line, so that the 36 points of a tile do not compete for the same sets.
    const int64_t input_stride = block_ * round_up(channels, piece_) + 16;
    const int64_t sum_stride = block_ * kPanel + 16;
    const int64_t weight_stride = piece_ * kPanel + 16;
    const Costs costs{tiles_, ceil_div(y_.channels, kPanel), kPoints * channels, 250 * channels, 150 * channels};
    const int64_t floats = kPoints * (input_stride + sum_stride) + kPatch * weight_stride + channels;
    share_product(costs, floats, [&](const Share& share, float* memory) {
      const Rows<float> inputs{memory, input_stride};
      const Rows<float> sums{inputs[kPoints], sum_stride};
      const Rows<float> weights{sums[kPoints], weight_stride};
      float* const zeros = weights[kPatch];
      std::fill_n(zeros, channels, 0.0F);
      const int64_t total = share.end_row - share.first_row;
      const int64_t even = std::min(block_, round_up(ceil_div(total, ceil_div(total, block_)), strip_height()));
      for (int64_t first = share.first_row; first < share.end_row; first += even) {
        const int64_t count = std::min(even, share.end_row - first);
        for (int64_t i = 0; i < count; ++i) read_tile(first + i, inputs.from(0, i * piece_), count, zeros);
        for (int64_t panel = share.first_panel; panel < share.end_panel; ++panel) {
          multiply_points(sums, inputs, weights, count, panel);
          for (int64_t i = 0; i < count; ++i) write_tile(first + i, sums.from(0, i * kPanel), panel);
        }
      }
    });
  }

 private:
  struct Corner {
    int64_t frame, h, w;
  };
  Corner corner_of(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * kTile, tile % across_ * kTile};
  }

  /// `points` is (point, piece, tile of `count`, channel of the piece), from this tile on.
  void read_tile(int64_t tile, Rows<float> points, int64_t count, const float* zeros) const {
    const Floats d;
    const Corner corner = corner_of(tile);
    const float* patch[kPatch][kPatch];
    for (int i = 0; i < kPatch; ++i) {
      for (int j = 0; j < kPatch; ++j) {
        const int64_t h = geometry_.height().source(corner.h, i);
        const int64_t w = geometry_.width().source(corner.w, j);
        const bool inside = geometry_.height().holds(h) && geometry_.width().holds(w);
        patch[i][j] = inside ? x_.row<float>(geometry_.pixel(0, corner.frame, h, w)) : zeros;
      }
    }
    for (int64_t first = 0; first < x_.channels; first += piece_, points.data += count * piece_) {
      for (int64_t offset = 0; offset < std::min(piece_, x_.channels - first); offset += kLanes) {
        // A last vector that is not whole moves back, and its lanes are put in their places below.
        const int64_t channel = std::min(first + offset, x_.channels - kLanes);
        const int64_t moved = first + offset - channel;
        transform_patch<transform_input>([&](int i, int j) HWY_ATTR { return hn::LoadU(d, patch[i][j] + channel); },
                                         [&](int i, int j, Vector value)
                                             HWY_ATTR { hn::StoreU(value, d, points[i * kPatch + j] + offset); });
        for (int point = 0; moved > 0 && point < kPoints; ++point)
          std::copy(points[point] + offset + moved, points[point] + offset + kLanes, points[point] + offset);
      }
    }
  }

  void multiply_points(Rows<float> sums, Rows<float> inputs, Rows<float> weights, int64_t count, int64_t panel) const {
    static constexpr std::array kRows{transform_weight_row<0>, transform_weight_row<1>, transform_weight_row<2>,
                                      transform_weight_row<3>, transform_weight_row<4>, transform_weight_row<5>};
    const int64_t channels = x_.channels;
    const Rows<const float> taps{problem_.weights.raw<float>() + panel * 9 * channels * kPanel, channels * kPanel};
    for (int64_t first = 0; first < channels; first += piece_) {
      const int64_t depth = std::min(piece_, channels - first);
      const Rows<const float> next =
          first + depth < channels ? taps.from(0, (first + depth) * kPanel) : taps.from(9, 0);
      for (int point = 0; point < kPoints; ++point) {
        if (point % kPatch == 0) kRows[point / kPatch](weights, taps.from(0, first * kPanel), depth * kPanel);
        PanelProduct product{
            {sums[point], kPanel},       {inputs[point] + first * count, piece_}, weights[point % kPatch], count, depth,
            y_.channels - panel * kPanel};
        if (first > 0) product.addend = {sums[point], kPanel};
        // Each product fetches a quarter of one tap of the next piece.
        product.ahead = next[point / 4] + point % 4 * depth * kPanel / 4;
        product.ahead_end = product.ahead + depth * kPanel / 4;
        cpu::multiply(product);
      }
    }
  }

  void write_tile(int64_t tile, Rows<float> points, int64_t panel) const {
    const Floats d;
    const Corner corner = corner_of(tile);
    const int64_t width = geometry_.width().out;
    const int64_t rows = std::min<int64_t>(kTile, geometry_.height().out - corner.h);
    const int64_t columns = std::min<int64_t>(kTile, width - corner.w);
    const int64_t origin = (corner.frame * geometry_.height().out + corner.h) * width + corner.w;
    const Epilogue& epilogue = problem_.epilogue;
    // Copies, which the stores below cannot be suspected of changing.
    const Rows<float> y{y_.row<float>(0), y_.pitch};
    const Rows<const float> residual = residual_;
    const bool relu = epilogue.relu;
    for (int64_t offset = 0; offset < kPanel && panel * kPanel + offset < y_.channels; offset += kLanes) {
      const int64_t filter = panel * kPanel + offset;
      const int64_t lanes = std::min(kLanes, y_.channels - filter);
      const auto load = [&](const float* from)
                            HWY_ATTR { return lanes == kLanes ? hn::LoadU(d, from) : load_part(from, lanes); };
      const Vector bias = epilogue.bias ? load(epilogue.bias->raw<float>() + filter) : hn::Zero(d);
      transform_patch<transform_output>(
          [&](int i, int j) HWY_ATTR { return hn::LoadU(d, points[i * kPatch + j] + offset); },
          [&](int i, int j, Vector sum) HWY_ATTR __attribute__((always_inline)) {
            if (i >= rows || j >= columns) return;
            const int64_t pixel = origin + i * width + j;
            sum += bias;
            if (residual.data != nullptr) sum += load(residual[pixel] + filter);
            sum = rectified_if(relu, d, sum);
            lanes == kLanes ? hn::StoreU(sum, d, y[pixel] + filter) : store_part(sum, y[pixel] + filter, lanes);
          });
    }
  }

  HWY_NOINLINE static Vector load_part(const float* from, int64_t lanes) {
    float part[kLanes] = {};
    std::copy_n(from, lanes, part);
    return hn::LoadU(Floats(), part);
  }

  HWY_NOINLINE static void store_part(Vector vector, float* to, int64_t lanes) {
    float part[kLanes];
    hn::StoreU(vector, Floats(), part);
    std::copy_n(part, lanes, to);
  }

  const Convolution& problem_;
  Geometry<int64_t> geometry_;
  Pixels x_;
  Pixels y_;
  int64_t down_, across_, tiles_, block_, piece_;
  Rows<const float> residual_;
};

}  // namespace

void convolve_by_winograd(const Convolution& problem) { Winograd(problem).run(); }

}  // namespace doppio::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::dnn::cpu {

HWY_EXPORT(convolve_by_winograd);
void convolve_by_winograd(const Convolution& problem) { HWY_DYNAMIC_DISPATCH(convolve_by_winograd)(problem); }

bool winograd_pays(const Convolution& problem) {
  const Geometry<int64_t> geometry(problem.y, problem.x, problem.window);
  const auto& [depth, height, width] = geometry.axes;
  const int64_t channels = problem.x.size(1);
  const int64_t filters = problem.y.size(1);
  if (!geometry.is_3x3() || height.stride != 1 || width.stride != 1 || channels < kWidestPanel / 2) return false;
  // In multiplications, with what the transforms cost counted likewise.
  const int64_t tiles = problem.y.size(0) * depth.out * ceil_div(height.out, 4) * ceil_div(width.out, 4);
  return (45 * tiles + 120) * channels * filters + 250 * tiles * (channels + filters) < problem.multiplications();
}

}  // namespace doppio::dnn::cpu
#endif
