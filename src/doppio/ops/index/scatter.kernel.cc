#include "doppio/ops/index/scatter.kernel.h"

#include "doppio/kernels/primitives.h"
#include "doppio/ops/words.kernel.h"

namespace doppio::ops {

using namespace kernels;

namespace {

template <class T>
struct AddRow {
  T* y;
  const T* values;
  IndexList indices;
  int64_t rows, width;
  Fault* fault;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t k) const {
    const int64_t index = indices[k] < 0 && indices[k] >= -rows ? indices[k] + rows : indices[k];
    if (fault->check_index(index, rows))
      team.each(width, [&](int64_t i) { Team::add_shared(y[index * width + i], values[k * width + i]); });
  }
};

template <class T>
struct PlaceRow {
  T* y;
  const T* x;
  const int64_t* pairs;
  int64_t width;

  DOPPIO_HD RowMove<T> operator()(int64_t k) const {
    return {y + pairs[2 * k] * width, x + pairs[2 * k + 1] * width, 0, width};
  }
};

}  // namespace

template <class B>
void ScatterAddKernel::operator()(B on) const {
  dispatch(Types<float, double, int32_t, int64_t>{}, y.dtype(), [&]<class T>() {
    for_each_shared_row(on, indices.count(), y.size(1),
                        AddRow<T>{y.raw<T>(), values.raw<T>(), IndexList(indices), y.size(0), y.size(1), fault});
  });
}
template void ScatterAddKernel::operator()(Backend) const;

template <class B>
void PlaceRowsKernel::operator()(B on) const {
  dispatch_rows<B>({&y, &x}, {y.size(1)}, [&]<class T>(const auto& words) {
    move_rows<T>(on, pairs.size(0), words(y.size(1)),
                 PlaceRow<T>{y.raw<T>(), x.raw<T>(), pairs.raw<int64_t>(), words(y.size(1))});
  });
}
template void PlaceRowsKernel::operator()(Backend) const;

}  // namespace doppio::ops
