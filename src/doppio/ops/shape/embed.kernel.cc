#include "doppio/ops/shape/embed.kernel.h"

#include "doppio/kernels/primitives.h"
#include "doppio/ops/words.kernel.h"

namespace doppio::ops {

using namespace kernels;

namespace {

template <class T>
struct EmbedRow {
  T* y;
  const T* x;
  int64_t width, start, count;

  DOPPIO_HD RowMove<T> operator()(int64_t row) const {
    return {y + row * width, x + row * count, start, start + count};
  }
};

}  // namespace

template <class B>
void EmbedColumns::operator()(B on) const {
  dispatch_rows<B>({&y, &x}, {y.size(1), x.size(1), start}, [&]<class T>(const auto& words) {
    move_rows<T>(on, y.size(0), words(y.size(1)),
                 EmbedRow<T>{y.raw<T>(), x.raw<T>(), words(y.size(1)), words(start), words(x.size(1))});
  });
}
template void EmbedColumns::operator()(Backend) const;

}  // namespace doppio::ops
