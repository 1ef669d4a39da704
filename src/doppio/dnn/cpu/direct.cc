// A convolution as a matrix product whose rows are the pixels' windows, gathered a block at a time.
#include <cstring>

#include "doppio/base/integers.h"
#include "doppio/dnn/cpu/layers.h"
#include "doppio/dnn/cpu/multiply.h"
#include "doppio/dnn/geometry.h"
#include "doppio/kernels/math.h"

namespace doppio::dnn::cpu {
namespace {

int64_t tun(const char* n, int64_t d) { const char* v = getenv(n); return v ? atoll(v) : d; }
/// A block of rows stays in the second-level cache while every panel passes it.
const int64_t kBlockFloats = tun("BF", 32 * 1024);
const int64_t kLeastBlockRows = tun("LR", 96);
const int64_t kMostBlockRows = tun("MR", 240);
/// So much of a panel stays in the first-level cache while the rows pass it.
const int64_t kPieceFloats = tun("PF", 4096);

DOPPIO_VECTORIZED void rectify(Rows<float> out, Rows<const float> in, int64_t rows, int64_t channels,
                               const float* scale, const float* shift) {
  for (int64_t row = 0; row < rows; ++row) {
#pragma omp simd
    for (int64_t c = 0; c < channels; ++c) out[row][c] = kernels::rectified_if(true, in[row][c] * scale[c] + shift[c]);
  }
}

/// The epilogue, for columns that are not whole vectors of the result.
DOPPIO_VECTORIZED void scatter(Rows<float> out, int64_t step, Rows<float> sums, int64_t rows, int64_t columns,
                               const float* bias, Rows<const float> residual, bool relu) {
  for (int64_t row = 0; row < rows; ++row) {
    float* sum = sums[row];
    for (int64_t c = 0; c < columns && residual.data != nullptr; ++c) sum[c] += residual[row][c];
    for (int64_t c = 0; c < columns && bias != nullptr; ++c) sum[c] += bias[c];
    for (int64_t c = 0; c < columns; ++c) sum[c] = kernels::rectified_if(relu, sum[c]);
    for (int64_t c = 0; c < columns; ++c) out[row][c * step] = sum[c];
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
    if (const auto& residual = problem.epilogue.residual) residual_ = {residual->raw<float>(), Pixels::of(*residual)->pitch};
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
  /// Copies the taps of one line of a window. `line` is null in the padding.
  float* gather_line(float* to, const float* line, int64_t w) const {
    const Slide<int64_t>& axis = geometry_.width();
    const int64_t first = axis.source(w, 0);
    const int64_t channels = x_.channels;
    const bool adjacent = axis.dilation == 1 && x_.pitch == channels;
    if (line != nullptr && adjacent && first >= 0 && first + axis.kernel <= axis.in)
      return std::copy_n(line + first * channels, axis.kernel * channels, to);
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t source = axis.source(w, tap);
      to = line != nullptr && axis.holds(source) ? std::copy_n(line + source * x_.pitch, channels, to)
                                                 : std::fill_n(to, channels, 0.0F);
    }
    return to;
  }

  void gather(Rows<float> windows, int64_t first, int64_t count) const {
    const auto& [depth, height, width] = geometry_.axes;
    int64_t w = first % width.out;
    int64_t h = first / width.out % height.out;
    int64_t frame = first / width.out / height.out;
    int64_t d = frame % depth.out;
    int64_t image = frame / depth.out;
    for (int64_t row = 0; row < count; ++row) {
      float* to = windows[row];
      for (int64_t i = 0; i < depth.kernel; ++i) {
        for (int64_t j = 0; j < height.kernel; ++j) {
          const int64_t from_d = depth.source(d, i);
          const int64_t from_h = height.source(h, j);
          const bool inside = depth.holds(from_d) && height.holds(from_h);
          to = gather_line(to, inside ? x_.row<float>(geometry_.pixel(image, from_d, from_h, 0)) : nullptr, w);
        }
      }
      if (++w == width.out) w = 0, ++h;
      if (h == height.out) h = 0, ++d;
      if (d == depth.out) d = 0, ++image;
    }
  }

  Rows<const float> windows_of(int64_t first, int64_t count, Rows<float> memory) const {
    Rows<const float> windows{x_.row<float>(first), x_.pitch};
    if (!problem_.is_pointwise()) {
      gather(memory, first, count);
      windows = {memory.data, memory.pitch};
    }
    if (!problem_.prologue) return windows;
    rectify(memory, windows, count, depth_, problem_.prologue->scale.raw<float>(), problem_.prologue->shift.raw<float>());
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
      const float* const bias = bias_ != nullptr ? bias_ + first : nullptr;
      for (int64_t k = 0; k < depth_; k += piece) {
        const int64_t depth = std::min(piece, depth_ - k);
        const float* const weights = problem_.weights.raw<float>() + (panel * depth_ + k) * width_;
        PanelProduct product{sums, windows.from(0, k), weights, rows, depth, columns};
        product.addend = k > 0 ? Rows<const float>{sums.data, sums.pitch} : whole_vectors ? residual : Rows<const float>();
        product.ahead = weights + depth * width_;
        product.ahead_end = std::min(product.ahead + depth * width_, weights_end);
        if (whole_vectors && k + depth == depth_) product.out = out, product.bias = bias, product.relu = problem_.epilogue.relu;
        multiply(product);
      }
      if (!whole_vectors) scatter(out, y_.step, sums, rows, columns, bias, residual, problem_.epilogue.relu);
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
