#include <cmath>

#include <ranges>
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/tensor/copy.h"

namespace doppio::ops {
namespace {

struct RMACRegions {
  static constexpr auto doc =
      "The square regions of R-MAC descriptors (Tolias et al. 2016) for NCHW maps, as RoIPool takes them. Scale l has "
      "l of them along the shorter side.";
  int64_t scales = 3;
  float overlap = 0.4F;

  void describe(Schema& s) {
    s.input("X").shape_only().output("regions").of(Types<float>{});
    s.attribute("scales", scales, "how many sizes of square").at_least(0);
    s.attribute("overlap", overlap,
                "of neighbours along the longer side, as nearly as 1 to 6 more squares can make it");
  }

  int64_t more_along(int64_t side, int64_t other) const {
    constexpr int64_t kMost = 6;
    if (side <= other) return 0;
    const auto miss = [&](int64_t more) {
      const auto step = static_cast<float>(static_cast<double>(side - other) / static_cast<double>(more));
      const auto area = static_cast<float>(other * other);
      return std::abs((area - static_cast<float>(other) * step) / area - overlap);
    };
    return std::ranges::min(std::views::iota(int64_t{1}, kMost + 1), {}, miss);
  }

  /// Calls `visit(size, rows, columns)` for each scale.
  template <class Visit>
  void for_each_scale(const View& x, const Visit& visit) const {
    const int64_t shorter = std::min(x.size(2), x.size(3));
    for (int64_t scale = 1; x.count() > 0 && scale <= std::min(scales, 2 * shorter - 1); ++scale)
      visit(2 * shorter / (scale + 1), scale + more_along(x.size(2), x.size(3)),
            scale + more_along(x.size(3), x.size(2)));
  }

  TensorType infer(const Tensor& x) const {
    require(x.rank() == 4 || x.count() == 0, "the maps must be NCHW");
    int64_t count = 0;
    if (x.count() > 0)
      for_each_scale(x, [&](int64_t, int64_t rows, int64_t columns) { count = checked_add(count, rows * columns); });
    return {DType::Float32, {x.count() > 0 ? checked_mul(x.size(0), count) : 0, 5}};
  }

  void run(const Tensor& x, Tensor& y) const {
    if (y.count() == 0) return;
    const Tensor regions = y.device().is_cpu() ? y : Tensor::empty(y.shape(), y.dtype());
    auto* out = regions.raw<float>();
    const int64_t each = y.count() / x.size(0);
    for_each_scale(x, [&](int64_t size, int64_t rows, int64_t columns) {
      const auto start = [&](int64_t index, int64_t count, int64_t side) {
        const auto step =
            count > 1 ? static_cast<float>(static_cast<double>(side - size) / static_cast<double>(count - 1)) : 0;
        return std::min(static_cast<int64_t>(step * static_cast<float>(index)), side - size);
      };
      for (int64_t i = 0; i < rows * columns; ++i) {
        const int64_t left = start(i / rows, columns, x.size(3));
        const int64_t top = start(i % rows, rows, x.size(2));
        for (const int64_t value : {int64_t{0}, left, top, left + size - 1, top + size - 1})
          *out++ = static_cast<float>(value);
      }
    });
    for (int64_t image = 1; image < x.size(0); ++image, out += each) {
      std::copy_n(regions.raw<float>(), each, out);
      for (int64_t i = 0; i < each; i += y.size(1)) out[i] = static_cast<float>(image);
    }
    copy(y, regions);
  }
};

}  // namespace

void register_rmac(Registry& registry) { registry.add<RMACRegions>("RMACRegions"); }

}  // namespace doppio::ops
