#include "doppio/kernels/cuda/convert.cuh"
#include "doppio/kernels/cuda/map.cuh"

namespace doppio::kernels {
namespace {

/// A map converts its result to the output's type, so this only has to drop what widening would keep.
struct WithoutPayload {
  template <class T>
  __device__ T operator()(T value) const {
    if constexpr (std::is_same_v<T, float>) {
      return value != value ? std::numeric_limits<float>::quiet_NaN() : value;
    } else {
      return value;
    }
  }
};

}  // namespace

void convert_elements(Cuda on, const Loop& loop, DType to, DType from) {
  dispatch(PlainTypes{}, to, [&]<class To>() {
    dispatch(PlainTypes{}, from, [&]<class From>() {
      using Stored = std::conditional_t<std::is_same_v<From, bool>, BoolByte, From>;
      if constexpr (!std::is_same_v<To, From>) detail::map_loop<To, Stored>(on, WithoutPayload{}, loop);
    });
  });
}

}  // namespace doppio::kernels
