// What a *.kernel.cc file includes to hold kernels together with the operators that start them.
//
// g++ compiles the whole file, and nvcc only the kernels, which the file lists in `compile`. A kernel that is missing
// from the list fails to link. A kernel is a trivially copyable struct, whose call operator tells its kind:
//
// - (elements...), with `Takes`: map(ctx, f, y, x...). Any strides; the inputs broadcast; `Gives` is y's type.
// - (int64_t i): each(ctx, count, f).
// - (Team, int64_t row): each_row(ctx, rows, width, f). With `kShared`, rows may use Team::add_shared.
// - (int64_t i, Place), with `Total`: reduce(ctx, y, shape, f), in reduce.h.
#pragma once

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/kernels/fault.h"
#include "doppio/kernels/index_list.h"
#include "doppio/kernels/primitives.h"
#ifndef __CUDACC__
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#endif

namespace doppio::ops {

using kernels::Fault;
using kernels::IndexList;

using Float = Types<float>;
using Reals = Types<float, double>;
/// The numbers that need no widening.
using WideNumbers = Types<float, double, int32_t, int64_t>;

template <class F, class... Elements>
constexpr size_t arity_of() {
  if constexpr (std::is_invocable_v<F, Elements...>) {
    return sizeof...(Elements);
  } else {
    return arity_of<F, float, Elements...>();
  }
}

/// The types of a functor's inputs when the last is T: what its `Inputs` says, or else all T.
template <class F, class T>
constexpr auto inputs_of() {
  if constexpr (requires { typename F::template Inputs<T>; }) {
    return typename F::template Inputs<T>{};
  } else {
    return []<size_t... I>(std::index_sequence<I...>) {
      return Types<std::conditional_t<I == 0, T, T>...>{};
    }(std::make_index_sequence<arity_of<F>()>{});
  }
}

template <class F, class... In>
constexpr bool gives_bool(Types<In...>) {
  return std::is_same_v<bool, std::invoke_result_t<F, In...>>;
}
template <class... In>
constexpr size_t count_of(Types<In...>) {
  return sizeof...(In);
}

template <class F>
struct MapKernel {
  static constexpr size_t kArity = count_of(inputs_of<F, float>());
  static constexpr bool kGivesBool = gives_bool<F>(inputs_of<F, float>());
  F functor;
  View y;
  View inputs[kArity];

  template <class T, class B, class... In, size_t... I>
  void run(B on, Types<In...>, std::index_sequence<I...>) const {
    if constexpr (requires { typename F::Gives; }) {
      kernels::map<typename F::Gives, In...>(on, functor, y, inputs[I]...);
    } else {
      kernels::map<std::conditional_t<kGivesBool, bool, T>, In...>(on, functor, y, inputs[I]...);
    }
  }
  template <class B>
  void operator()(B on) const {
    dispatch(typename F::Takes{}, inputs[kArity - 1].dtype(),
             [&]<class T>() { run<T>(on, inputs_of<F, T>(), std::make_index_sequence<kArity>{}); });
  }
};

/// Rows shorter than this leave the CPU's vectors empty.
inline constexpr int64_t kShortRow = 16;

/// The width to declare for rows. Where short ones abound, a GPU thread takes several items, because finding the row
/// and combining across threads would cost more than the reads. A team that writes its row should not be too narrow.
template <class B>
int64_t team_width(B, int64_t rows, int64_t width, bool only_reads = false) {
  constexpr int64_t kShort = 256, kFillsAGpu = 1 << 17;
  if (!std::is_same_v<B, kernels::Cuda> || width >= kShort || rows == 0) return width;
  const int64_t members = only_reads ? ceil_div(width, 8) : std::max<int64_t>(ceil_div(width, 16), 4);
  return std::min(width, std::max(members, kFillsAGpu / rows));
}

template <class F>
struct LoopKernel {
  F body;
  int64_t count;
  /// The items of a row, or what an index costs in elements of a map.
  int64_t width;

  template <class B>
  void operator()(B on) const {
    if constexpr (std::is_invocable_v<F, int64_t>) {
      kernels::for_each(on, count, body, width);
    } else if constexpr (requires { F::kShared; }) {
      kernels::for_each_shared_row(on, count, width, body);
    } else {
      kernels::for_each_row(on, count, team_width(on, count, width), body);
    }
  }
};

template <class F>
struct ReduceKernel;

#ifdef __CUDACC__

template <class Kernel>
[[gnu::used]] void start_on_cuda(kernels::Cuda on, const Kernel& kernel) {
  kernel(on);
}

template <template <class> class F, class... T>
Types<F<T>...> instances_of(Types<T...>);
/// A kernel template for each of some types.
template <template <class> class F, class List>
using Over = decltype(instances_of<F>(List{}));

template <class F>
struct Compiled {
  static auto start() {
    if constexpr (requires { typename F::Takes; }) {
      return &start_on_cuda<MapKernel<F>>;
    } else if constexpr (requires { typename F::Total; }) {
      return &start_on_cuda<ReduceKernel<F>>;
    } else {
      return &start_on_cuda<LoopKernel<F>>;
    }
  }
};
template <class... F>
struct Compiled<Types<F...>> {
  static void start() { (Compiled<F>::start(), ...); }
};

/// Instantiate it with kernels, and Types of kernels.
template <class... F>
void compile() {
  Compiled<Types<F...>>::start();
}

#else

template <class Kernel>
void start_on_cuda(kernels::Cuda on, const Kernel& kernel);

template <class Kernel>
struct OnEitherDevice {
  Kernel kernel;
  void operator()(kernels::Cpu on) const { kernel(on); }
  void operator()(kernels::Cuda on) const { start_on_cuda(on, kernel); }
};

template <class F, class... Views>
void map(Context& ctx, const F& functor, const View& y, const Views&... inputs) {
  if (y.count() > 0) ctx.launch(OnEitherDevice<MapKernel<F>>{{functor, y, {inputs...}}});
}

template <class F>
void each_row(Context& ctx, int64_t rows, int64_t width, const F& body) {
  if (rows > 0) ctx.launch(OnEitherDevice<LoopKernel<F>>{{body, rows, width}});
}

template <class F>
void each(Context& ctx, int64_t count, const F& body, int64_t cost = 1) {
  each_row(ctx, count, cost, body);
}

#endif

}  // namespace doppio::ops
