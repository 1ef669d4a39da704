// A convolution as a matrix product whose rows are the pixels' windows, gathered a block at a time.
#include <cstring>

#include "doppio/base/integers.h"
#include "doppio/dnn/cpu/layers.h"
#include "doppio/dnn/cpu/multiply.h"
#include "doppio/dnn/geometry.h"
#include "doppio/kernels/math.h"

namespace doppio::dnn::cpu {
namespace {

/// A block of rows stays in the second-level cache while every panel passes it.
constexpr int64_t kBlockFloats = 32 * 1024;
constexpr int64_t kLeastBlockRows = 96;
constexpr int64_t kMostBlockRows = 240;
/// So much of a panel stays in the first-level cache while the rows pass it.
constexpr int64_t kPieceFloats = 6 * 1024;

/// Rows are often too short for a call of memcpy to pay.
DOPPIO_VECTORIZED void copy_rows(Rows<float> out, Rows<const float> in, int64_t rows, int64_t width) {
  constexpr int64_t kAtOnce = 4;
  constexpr int64_t kLong = 64;
  for (int64_t row = 0; row < rows; ++row) {
    if (width < kAtOnce || width >= kLong) {
      std::memcpy(out[row], in[row], width * sizeof(float));
      continue;
    }
    for (int64_t i = 0; i < width; i += kAtOnce) {
      const int64_t at = std::min(i, width - kAtOnce);
      std::memcpy(out[row] + at, in[row] + at, kAtOnce * sizeof(float));
    }
  }
}

DOPPIO_VECTORIZED void rectify(Rows<float> out, Rows<const float> in, int64_t rows, int64_t channels,
                               const float* scale, const float* shift) {
  for (int64_t row = 0; row < rows; ++row) {
#pragma omp simd
    for (int64_t c = 0; c < channels; ++c) out[row][c] = kernels::rectified_if(true, in[row][c] * scale[c] + shift[c]);
  }
}

void scatter(Rows<float> out, int64_t step, Rows<float> sums, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 8
    for (int64_t c = 0; c < columns; ++c) out[row][c * step] = sums[row][c];
  }
}

class Direct {
 public:
  explicit Direct(const Convolution& problem)
      : problem_(problem),
        geometry_(problem.y, problem.x, problem.window),
        x_(*Pixels::of(problem.x)),
        y_(*Pixels::of(problem.y)),
        depth_(geometry_.taps() * x_.channels),
        gathers_(!problem.is_pointwise() || problem.prologue),
        // An odd number of cache lines, so that the rows of a strip do not compete for the same sets.
        gathered_pitch_(ceil_div(depth_, 16) * 16 | 16),
        block_rows_(round_up(std::clamp(kBlockFloats / depth_, kLeastBlockRows, kMostBlockRows), strip_height())) {
    if (const auto& residual = problem.epilogue.residual)
      residual_ = {residual->raw<float>(), Pixels::of(*residual)->pitch};
    if (problem.epilogue.bias) bias_ = problem.epilogue.bias->raw<float>();
  }

  void run() const {
    const Costs costs{y_.count, ceil_div(y_.channels, width_), depth_, depth_ * (gathers_ ? 12 : 6), depth_ * 8};
    const int64_t rows = std::min(block_rows_, y_.count);
    share_product(costs, rows * (width_ + (gathers_ ? gathered_pitch_ : 0)), [&](const Share& share, float* memory) {
      const int64_t total = share.end_row - share.first_row;
      const int64_t even = round_up(ceil_div(total, ceil_div(total, block_rows_)), strip_height());
      for (int64_t row = share.first_row; row < share.end_row; row += even) {
        run_block({row, std::min(row + even, share.end_row), share.first_panel, share.end_panel}, {memory, width_},
                  {memory + rows * width_, gathered_pitch_});
      }
    });
  }

 private:
  /// Copies one line of the windows of `count` neighbouring pixels from position `w`. `line` is null in the padding.
  void gather_line(Rows<float> to, const float* line, int64_t w, int64_t count) const {
    const Slide<int64_t>& axis = geometry_.width();
    const int64_t channels = x_.channels;
    const bool adjacent = axis.kernel == 1 || (axis.dilation == 1 && x_.pitch == channels);
    const int64_t last_whole =
        axis.in + axis.pad - axis.kernel < 0 ? -1 : (axis.in + axis.pad - axis.kernel) / axis.stride;
    for (int64_t i = 0; i < count;) {
      if (line != nullptr && adjacent && axis.source(w + i, 0) >= 0 && w + i <= last_whole) {
        const int64_t whole = std::min(count, last_whole + 1 - w) - i;
        copy_rows(to.from(i, 0), {line + axis.source(w + i, 0) * x_.pitch, axis.stride * x_.pitch}, whole,
                  axis.kernel * channels);
        i += whole;
        continue;
      }
      for (int64_t tap = 0; tap < axis.kernel; ++tap) {
        const int64_t source = axis.source(w + i, tap);
        float* const place = to[i] + tap * channels;
        line != nullptr&& axis.holds(source) ? std::copy_n(line + source * x_.pitch, channels, place)
                                             : std::fill_n(place, channels, 0.0F);
      }
      ++i;
    }
  }

  void gather(Rows<float> windows, int64_t first, int64_t count) const {
    const auto& [depth, height, width] = geometry_.axes;
    for (int64_t done = 0, run = 0; done < count; done += run) {
      const int64_t w = (first + done) % width.out;
      const int64_t h = (first + done) / width.out % height.out;
      const int64_t frame = (first + done) / width.out / height.out;
      run = std::min(width.out - w, count - done);
      for (int64_t i = 0, column = 0; i < depth.kernel; ++i) {
        const int64_t from_d = depth.source(frame % depth.out, i);
        for (int64_t j = 0; j < height.kernel; ++j, column += width.kernel * x_.channels) {
          const int64_t from_h = height.source(h, j);
          const bool inside = depth.holds(from_d) && height.holds(from_h);
          gather_line(windows.from(done, column),
                      inside ? x_.row<float>(geometry_.pixel(frame / depth.out, from_d, from_h, 0)) : nullptr, w, run);
        }
      }
    }
  }

  Rows<const float> windows_of(int64_t first, int64_t count, Rows<float> memory) const {
    Rows<const float> windows{x_.row<float>(first), x_.pitch};
    if (!problem_.is_pointwise()) {
      gather(memory, first, count);
      windows = {memory.data, memory.pitch};
    }
    if (!problem_.prologue) return windows;
    rectify(memory, windows, count, depth_, problem_.prologue->scale.raw<float>(),
            problem_.prologue->shift.raw<float>());
    return {memory.data, memory.pitch};
  }

  void run_block(const Share& block, Rows<float> sums, Rows<float> memory) const {
    const int64_t rows = block.end_row - block.first_row;
    const Rows<const float> windows = windows_of(block.first_row, rows, memory);
    const int64_t piece = round_up(ceil_div(depth_, ceil_div(depth_ * width_, kPieceFloats)), 4);
    const float* const weights_end = problem_.weights.raw<float>() + block.end_panel * depth_ * width_;
    for (int64_t panel = block.first_panel; panel < block.end_panel; ++panel) {
      const int64_t first = panel * width_;
      const int64_t columns = std::min(width_, y_.channels - first);
      const bool whole_vectors = y_.step == 1 && columns % (width_ / 2) == 0;
      const Rows<float> out{y_.row<float>(block.first_row) + first * y_.step, y_.pitch};
      const Rows<const float> residual = residual_.from(block.first_row, first);
      // The kernel reads and writes whole vectors, so for others it works in `sums`.
      float bias[kWidestPanel] = {};
      if (bias_ != nullptr) std::copy_n(bias_ + first, columns, bias);
      const Rows<const float> so_far{sums.data, sums.pitch};
      const bool stages_residual = residual.data != nullptr && !whole_vectors;
      if (stages_residual) {
        std::fill_n(sums.data, rows * width_, 0.0F);
        copy_rows(sums, residual, rows, columns);
      }
      for (int64_t k = 0; k < depth_; k += piece) {
        const int64_t depth = std::min(piece, depth_ - k);
        const float* const weights = problem_.weights.raw<float>() + (panel * depth_ + k) * width_;
        PanelProduct product{
            sums, windows.from(0, k), weights, rows, depth, columns, k > 0 || stages_residual ? so_far : residual};
        product.ahead = weights + depth * width_;
        product.ahead_end = std::min(product.ahead + depth * width_, weights_end);
        if (k + depth == depth_)
          product.out = whole_vectors ? out : sums, product.bias = bias, product.relu = problem_.epilogue.relu;
        multiply(product);
      }
      if (!whole_vectors)
        y_.step == 1 ? copy_rows(out, so_far, rows, columns) : scatter(out, y_.step, sums, rows, columns);
    }
  }

  const Convolution& problem_;
  Geometry<int64_t> geometry_;
  Pixels x_;
  Pixels y_;
  int64_t depth_;
  bool gathers_;
  int64_t gathered_pitch_;
  int64_t block_rows_;
  int64_t width_ = panel_width();
  Rows<const float> residual_;
  const float* bias_ = nullptr;
};

}  // namespace

void convolve_directly(const Convolution& problem) { Direct(problem).run(); }

}  // namespace doppio::dnn::cpu
