#include "doppio/kernels/cuda/for_each.cuh"
#include "doppio/kernels/reduce.h"

namespace doppio::kernels {
namespace {

/// Sizes count packets.
template <class Out, class In, int Lanes>
struct FoldColumn {
  Packet<Out, Lanes>* out;
  const Packet<In, Lanes>* in;
  int64_t width;
  int64_t length;

  __device__ void operator()(int64_t index) const {
    const int64_t row = index / width;
    const Packet<In, Lanes>* terms = in + row * length;
    Wide<In> sums[Lanes] = {};
#pragma unroll 4
    for (int64_t at = index - row * width; at < length; at += width) {
      const Packet<In, Lanes> term = terms[at];
      for (int lane = 0; lane < Lanes; ++lane) sums[lane] = Plus{}(sums[lane], widen(term.lanes[lane]));
    }
    Packet<Out, Lanes> result;
    for (int lane = 0; lane < Lanes; ++lane) result.lanes[lane] = convert<Out>(sums[lane]);
    out[index] = result;
  }
};

template <class Out, class In, int Lanes>
void fold_in_packets(Cuda on, const View& out, const View& in) {
  for_each(on, out.count() / Lanes,
           FoldColumn<Out, In, Lanes>{out.raw<Packet<Out, Lanes>>(), in.raw<Packet<In, Lanes>>(), out.size(1) / Lanes,
                                      in.size(1) / Lanes});
}

}  // namespace

void fold(Cuda on, const View& out, const View& in) {
  dispatch_fold(out.dtype(), in.dtype(), [&]<class Out, class In>() {
    constexpr int kLanes = 16 / std::max(sizeof(Out), sizeof(In));
    const bool aligned =
        (out.size(1) | in.size(1)) % kLanes == 0 && (address_of(out.raw()) | address_of(in.raw())) % 16 == 0;
    aligned ? fold_in_packets<Out, In, kLanes>(on, out, in) : fold_in_packets<Out, In, 1>(on, out, in);
  });
}

}  // namespace doppio::kernels
