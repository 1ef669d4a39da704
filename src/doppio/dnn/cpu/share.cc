#include "doppio/base/integers.h"
#include "doppio/base/parallel.h"
#include "doppio/device/memory.h"
#include "doppio/device/scratch.h"
#include "doppio/dnn/cpu/multiply.h"

namespace doppio::dnn::cpu {

void share_product(const Costs& costs, int64_t floats, FunctionRef<void(const Share&, float*)> work) {
  constexpr int64_t kCostOfThreads = 100'000;
  const auto cost = [&](int64_t row_parts, int64_t panel_parts) {
    const int64_t rows = ceil_div(costs.rows, row_parts);
    const int64_t columns = ceil_div(costs.panels, panel_parts) * panel_width();
    return (rows * costs.per_element + costs.per_column) * columns + rows * costs.per_row +
           (row_parts * panel_parts > 1 ? kCostOfThreads : 0);
  };
  const int64_t threads = available_threads();
  int64_t row_parts = 1;
  int64_t panel_parts = 1;
  for (int64_t down = std::min(threads, costs.rows); down >= 1; --down) {
    const int64_t across = std::min(threads / down, costs.panels);
    if (cost(down, across) < cost(row_parts, panel_parts)) row_parts = down, panel_parts = across;
  }

  const int64_t parts = row_parts * panel_parts;
  const int64_t bytes = round_up(floats * int64_t{sizeof(float)}, kBufferAlignment);
  const Scratch memory({}, parts * bytes);
  parallel_workers(parts, [&](int worker, int workers) {
    for (int64_t part = worker; part < parts; part += workers) {
      const int64_t down = part / panel_parts;
      const int64_t across = part % panel_parts;
      work({costs.rows * down / row_parts, costs.rows * (down + 1) / row_parts, costs.panels * across / panel_parts,
            costs.panels * (across + 1) / panel_parts},
           reinterpret_cast<float*>(memory.data() + worker * bytes));
    }
  });
}

}  // namespace doppio::dnn::cpu
