#include "doppio/ops/elementwise/sum.kernel.h"

#include "doppio/kernels/primitives.h"

namespace doppio::ops {

using namespace kernels;

namespace {

template <class T>
struct Total {
  T divisor;
  bool relu;

  template <class... Terms>
  DOPPIO_HD T operator()(Terms... terms) const {
    const auto sum = static_cast<T>((... + wrapping(terms)));
    if constexpr (std::is_integral_v<T>) {
      return sum;
    } else {
      return rectified_if(relu, divisor == 1 ? sum : sum / divisor);
    }
  }
};

struct MaskedSum {
  template <class T>
  DOPPIO_HD T operator()(T a, T b, T y) const {
    return y > 0 ? a + b : 0;
  }
};

template <class T, size_t>
using Each = T;

template <class T, class B, size_t... I>
void add_terms(B on, const SumKernel& kernel, std::index_sequence<I...>) {
  if (kernel.count == sizeof...(I)) {
    map<T, Each<T, I>...>(on, Total<Wide<T>>{static_cast<Wide<T>>(kernel.divisor), kernel.relu}, kernel.y,
                          kernel.terms[I]...);
  } else if constexpr (sizeof...(I) < SumKernel::kMaxTerms) {
    add_terms<T>(on, kernel, std::make_index_sequence<sizeof...(I) + 1>{});
  }
}

}  // namespace

template <class B>
void SumKernel::operator()(B on) const {
  dispatch(Numbers{}, y.dtype(), [&]<class T>() { add_terms<T>(on, *this, std::index_sequence<0>{}); });
}
template void SumKernel::operator()(Backend) const;

template <class B>
void MaskedSumKernel::operator()(B on) const {
  dispatch(Floats{}, y.dtype(), [&]<class T>() { map<T, T, T, T>(on, MaskedSum{}, result, a, b, y); });
}
template void MaskedSumKernel::operator()(Backend) const;

}  // namespace doppio::ops
