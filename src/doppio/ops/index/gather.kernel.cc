#include "doppio/ops/index/gather.kernel.h"

#include "doppio/base/integers.h"
#include "doppio/kernels/primitives.h"

namespace doppio::ops {

using namespace kernels;

namespace {

template <class T, class Index>
struct GatherRow {
  T* y;
  const T* data;
  const Index* indices;
  int64_t picks, size, width;
  bool shared_indices, wrap;
  Fault* fault;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const int64_t given = indices[shared_indices ? row % picks : row];
    const int64_t index = wrap && given < 0 && given >= -size ? given + size : given;
    T* to = y + row * width;
    if (!fault->check_index(index, size)) return team.each(width, [&](int64_t i) { to[i] = T{}; });
    const T* from = data + (row / picks * size + index) * width;
    team.each(width, [&](int64_t i) { to[i] = from[i]; });
  }
};

}  // namespace

template <class B>
void GatherKernel::operator()(B on) const {
  const int64_t row_bytes = y.size(2) * item_size(y.dtype());
  const auto gather = [&]<class T>() {
    const int64_t width = row_bytes / static_cast<int64_t>(sizeof(T));
    dispatch(Indices{}, indices.dtype(), [&]<class Index>() {
      for_each_row(on, y.size(0) * y.size(1), width,
                   GatherRow<T, Index>{y.raw<T>(), data.raw<T>(), indices.raw<Index>(), y.size(1), data.size(1), width,
                                       indices.size(0) == 1, wrap, fault});
    });
  };
  if constexpr (std::is_same_v<B, Cpu>) {
    if (y.dtype() == DType::String) return gather.template operator()<std::string>();
  }
  dispatch_word(common_word({row_bytes, address_of(y.raw()), address_of(data.raw())}), gather);
}
template void GatherKernel::operator()(Backend) const;

}  // namespace doppio::ops
