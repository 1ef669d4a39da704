#include "doppio/dnn/channels.kernel.h"

#include "doppio/kernels/primitives.h"

namespace doppio::dnn {
using namespace kernels;
namespace {

struct Line {
  bool relu;
  DOPPIO_HD float operator()(float x, float scale, float shift) const { return rectified_if(relu, x * scale + shift); }
};

struct Total {
  bool relu;
  template <class... Terms>
  DOPPIO_HD float operator()(Terms... terms) const {
    return rectified_if(relu, (... + terms));
  }
};

/// A vector with axes such that it broadcasts along an image's channels.
View by_channel(const View& vector, const View& image) {
  return {vector.raw(), vector.dtype(), Dims{vector.count()} + Dims::filled(image.rank() - 2, 1)};
}

}  // namespace

template <class B>
void ScaleAndShift::operator()(B on) const {
  dispatch(ProductTypes{}, x.dtype(), [&]<class T>() {
    map<T, T, float, float>(on, Line{relu}, y, x, by_channel(scale, x), by_channel(shift, x));
  });
}
template void ScaleAndShift::operator()(Backend) const;

template <class B>
void FinishSums::operator()(B on) const {
  const std::optional<View>& bias = epilogue.bias;
  const std::optional<View>& residual = epilogue.residual;
  const Total total{epilogue.relu};
  dispatch(ProductTypes{}, y.dtype(), [&]<class T>() {
    if (bias && residual) return map<T, T, T, T>(on, total, y, sums, by_channel(*bias, sums), *residual);
    if (bias || residual) return map<T, T, T>(on, total, y, sums, bias ? by_channel(*bias, sums) : *residual);
    map<T, T>(on, total, y, sums);
  });
}
template void FinishSums::operator()(Backend) const;

}  // namespace doppio::dnn
