// Operators that find the positions of values. Ties go to the lowest index.
#include "doppio/kernels/ranking.h"
#include "doppio/ops/reduce.h"
#ifndef __CUDACC__
#include "doppio/ops/reductions/extremes.h"
#endif

namespace doppio::ops {
namespace ranking {

using kernels::Rank;

template <class T>
struct PlaceOfExtreme {
  using Total = MinOf<int64_t>;
  const T *x, *extremes;
  int64_t inner;
  DOPPIO_HD int64_t operator()(int64_t i, Place at) const {
    return (x[i] == extremes[at.outer * inner + at.inner]) | (x[i] != x[i]) ? at.k : INT64_MAX;
  }
};

/// One pass, for a GPU and 32-bit values: the best has the highest rank, or is a NaN.
template <class T>
struct RankOfValue {
  using Total = MaxOf<Rank>;
  const T* x;
  bool largest;
  DOPPIO_HD Rank operator()(int64_t i, Place at) const {
    const T value = x[i];
    const Rank high =
        std::is_integral_v<T> ? static_cast<uint32_t>(value) ^ 0x80000000 : kernels::rank_of(value, 0) >> 32;
    return (value != value ? UINT32_MAX : largest ? high : ~high) << 32 | static_cast<uint32_t>(~at.k);
  }
};

struct IndexOfRank {
  int64_t* y;
  DOPPIO_HD void operator()(int64_t i) const { y[i] = kernels::index_of(y[i]); }
};

using Ranked = Types<float, int32_t>;

/// Both passes at once, for a row that is still in the cache for the second.
struct PlaceInRow {
  static constexpr int64_t kLongest = 16384;
  int64_t* y;
  const float* x;
  int64_t n;
  float sign;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const float* const in = x + row * n;
    const float top =
        sign * team.reduce(n, float{MaxOf<float>::kStart}, MaxOf<float>{}, [&](int64_t k) { return sign * in[k]; });
    const int32_t place = team.reduce(n, INT32_MAX, MinOf<int32_t>{}, [&](int64_t k) {
      return (in[k] == top) | (in[k] != in[k]) ? static_cast<int32_t>(k) : INT32_MAX;
    });
    team.once([&] { y[row] = place; });
  }
};

struct RankRun {
  static constexpr int64_t kLength = 4096;
  Rank* ranks;
  const float* x;
  int64_t n, inner, runs;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const int64_t row = item / runs, start = item % runs * kLength, step = inner;
    const int64_t length = n - start < kLength ? n - start : kLength;
    const float* const first = x + (row / inner * n + start) * inner + row % inner;
    Rank* const out = ranks + row * n + start;
    step == 1 ? team.each(length, [&](int64_t k) { out[k] = kernels::rank_of(first[k], start + k); })
              : team.each(length, [&](int64_t k) { out[k] = kernels::rank_of(first[k * step], start + k); });
  }
};

/// A row is dealt into `groups`, each of `size` values, and a few may be left over.
struct Deal {
  const float* x;
  int64_t n, size, groups;
  DOPPIO_HD Rank rank(int64_t row, int64_t index) const { return kernels::rank_of(x[row * n + index], index); }
};

struct BestOfGroup : Deal {
  using Total = MaxOf<Rank>;
  DOPPIO_HD Rank operator()(int64_t, Place at) const { return rank(at.outer, at.k * groups + at.inner); }
};

/// Ranks each of a row's `k` best groups, and then the values that were left over.
struct RankGroup : Deal {
  Rank* ranks;
  const Rank* leaders;
  int64_t k;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const int64_t row = item / (k + 1), place = item % (k + 1), rest = n - size * groups;
    const int64_t first = place < k ? kernels::index_of(leaders[row * k + place]) % groups : n - rest;
    const int64_t step = place < k ? groups : 1;
    Rank* const out = ranks + row * (k * size + rest) + place * size;
    team.each(place < k ? size : rest, [&](int64_t i) { out[i] = rank(row, first + i * step); });
  }
};

struct WriteBest {
  float* values;
  int64_t *indices, *flat;
  const Rank* best;
  const float* x;
  int64_t n, k, found, inner;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t outer = i / inner / k, place = i / inner % k, column = i % inner;
    const int64_t index = place < found ? kernels::index_of(best[(outer * inner + column) * found + place]) : -1;
    const int64_t source = index < 0 ? -1 : (outer * n + index) * inner + column;
    values[i] = index < 0 ? 0 : x[source];
    indices[i] = index;
    if (flat != nullptr) flat[i] = source;
  }
};

struct ReturnSlope {
  static constexpr bool kShared = true;
  float* dx;
  const float* dy;
  const int64_t* indices;
  int64_t n, k, inner;
  Fault* fault;
  template <class Team>
  DOPPIO_HD void operator()(Team, int64_t i) const {
    if (indices[i] != -1 && fault->check_index(indices[i], n))
      Team::add_shared(dx[(i / inner / k * n + indices[i]) * inner + i % inner], dy[i]);
  }
};

/// Larger values get smaller keys.
DOPPIO_HD inline Rank flipped(uint64_t bits) { return bits ^ uint64_t{INT64_MAX}; }

struct KeyOfValue {
  Rank* keys;
  IndexList x;
  DOPPIO_HD void operator()(int64_t i) const { keys[i] = flipped(x[i]); }
};

struct MarkFirst {
  int32_t* marks;
  const Rank* sorted;
  DOPPIO_HD void operator()(int64_t i) const { marks[i] = i == 0 || sorted[i] != sorted[i - 1] ? 1 : 0; }
};

struct WriteDistinct {
  int64_t* distinct;
  int32_t* places;
  const Rank *keys, *sorted;
  const int64_t* before;
  int64_t count;
  DOPPIO_HD void operator()(int64_t i) const {
    if (before[i + 1] > before[i]) distinct[before[i]] = static_cast<int64_t>(flipped(sorted[i]));
    if (places != nullptr) places[i] = static_cast<int32_t>(before[kernels::count_above(sorted, count, keys[i])]);
  }
};

#ifndef __CUDACC__

template <bool Largest>
struct ArgExtreme {
  static constexpr auto doc = Largest
                                  ? "The int64 index of the first largest value along an axis, or of the first NaN."
                                  : "The int64 index of the first smallest value along an axis, or of the first NaN.";
  int64_t axis = -1;
  bool keep = true;

  void describe(Schema& s) {
    s.takes(WideNumbers{}).input("X").output("indices").of(Types<int64_t>{});
    s.attribute("axis", axis, "the axis").attribute("keepdims", keep, "leave it, with size 1");
  }
  TensorType infer(const Tensor& x) const {
    Dims shape = x.shape().with(x.axis(axis), 1);
    require(x.size(axis) > 0 || shape.product() == 0, "the axis is empty");
    if (!keep) shape.erase(x.axis(axis));
    return {DType::Int64, shape};
  }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    const Dims shape = around_axis(x, x.axis(axis));
    const bool across_rows = ctx.target().device.is_cpu() && shape[1] < kShortRow;
    if (x.dtype() == DType::Float32 && shape[2] == 1 && shape[1] <= PlaceInRow::kLongest && !across_rows)
      return each_row(ctx, shape[0], shape[1],
                      PlaceInRow{y.raw<int64_t>(), x.raw<float>(), shape[1], Largest ? 1 : -1});
    if (ctx.target().device.is_gpu() && item_size(x.dtype()) == 4 && shape[1] <= UINT32_MAX) {
      dispatch(Ranked{}, x.dtype(), [&]<class T>() { reduce(ctx, y, shape, RankOfValue<T>{x.raw<T>(), Largest}); });
      return each(ctx, y.count(), IndexOfRank{y.raw<int64_t>()});
    }
    const View extremes = ctx.scratch(y.shape(), x.dtype());
    extreme_to(ctx, extremes, as_shape(x, shape), shape.with(1, 1), Largest);
    dispatch(WideNumbers{}, x.dtype(),
             [&]<class T>() { reduce(ctx, y, shape, PlaceOfExtreme<T>{x.raw<T>(), extremes.raw<T>(), shape[2]}); });
  }
};

struct TopK {
  static constexpr auto doc =
      "The k largest values along an axis, in descending order with NaN last, their indices, and their indices in the "
      "flattened input. Where the axis is shorter, the rest are 0 and -1.";
  static constexpr int64_t kSparse = 64;
  int64_t k = 1;
  int64_t axis = -1;

  void describe(Schema& s) {
    s.takes(Float{}).input("X").output("values").output("indices").of(Types<int64_t>{});
    s.output("flat_indices").optional().of(Types<int64_t>{});
    s.attribute("k", k, "how many").at_least(1).or_input();
    s.attribute("axis", axis, "the axis");
    require(s.input_count() == 2 || s.has({"k"}), "k must be an attribute or an input");
  }
  std::array<TensorType, 3> infer(const Tensor& x) const {
    require(x.size(axis) <= INT32_MAX, "the axis may have at most {} values", INT32_MAX);
    const Dims shape = x.shape().with(x.axis(axis), k);
    return {{{x.dtype(), shape}, {DType::Int64, shape}, {DType::Int64, {checked_count(shape)}}}};
  }
  static View rank_all(Context& ctx, const Tensor& x, const Dims& shape) {
    const int64_t rows = shape[0] * shape[2], runs = ceil_div(shape[1], RankRun::kLength);
    const View ranks = ctx.scratch({rows, shape[1]}, DType::Int64);
    each_row(ctx, rows * runs, std::min(shape[1], RankRun::kLength),
             RankRun{ranks.raw<Rank>(), x.raw<float>(), shape[1], shape[2], runs});
    return ranks;
  }
  /// The k best values lie in the groups with the k best leaders, so one pass rules out nearly all.
  View rank_best_groups(Context& ctx, const Tensor& x, const Dims& shape) const {
    const int64_t rows = shape[0], n = shape[1];
    const auto size = static_cast<int64_t>(std::sqrt(n / k));
    const Deal deal{x.raw<float>(), n, size, n / size};
    const View leaders = ctx.scratch({rows, deal.groups}, DType::Int64);
    const View chosen = ctx.scratch({rows, k}, DType::Int64);
    const View ranks = ctx.scratch({rows, k * size + n % size}, DType::Int64);
    reduce(ctx, leaders, {rows, size, deal.groups}, BestOfGroup{deal});
    keep_largest(ctx, chosen, leaders);
    each_row(ctx, rows * (k + 1), size, RankGroup{deal, ranks.raw<Rank>(), chosen.raw<Rank>(), k});
    return ranks;
  }
  void run(Context& ctx, const Tensor& x, Tensor& values, Tensor& indices, Tensor* flat) const {
    const Dims shape = around_axis(x, x.axis(axis));
    if (values.count() == 0) return;
    const View best = ctx.scratch({shape[0] * shape[2], std::min(k, shape[1])}, DType::Int64);
    keep_largest(ctx, best,
                 shape[2] == 1 && k <= shape[1] / kSparse ? rank_best_groups(ctx, x, shape) : rank_all(ctx, x, shape));
    each(ctx, values.count(),
         WriteBest{values.raw<float>(), indices.raw<int64_t>(), data_or_null<int64_t>(flat), best.raw<Rank>(),
                   x.raw<float>(), shape[1], k, best.size(1), shape[2]},
         8);
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.dy(0), g.y(1), g.x(0)}, {g.dx(0)}); }
};

/// For the CPU: one thread takes a whole matrix, so it shares no sum and need not divide.
struct ReturnMatrix : ReturnSlope {
  void operator()(int64_t outer) const {
    std::fill_n(dx + outer * n * inner, n * inner, 0);
    for (int64_t i = outer * k * inner; i < (outer + 1) * k * inner;) {
      for (int64_t column = 0; column < inner; ++column, ++i) {
        if (indices[i] != -1 && fault->check_index(indices[i], n))
          dx[(outer * n + indices[i]) * inner + column] += dy[i];
      }
    }
  }
};

struct TopKGradient {
  static constexpr auto doc = kGradientDoc;
  int64_t axis = -1;

  void describe(Schema& s) {
    s.takes(Float{}).input("dvalues").input("indices").of(Types<int64_t>{}).input("X").shape_only().output("dX");
    s.attribute("axis", axis, "the axis");
  }
  TensorType infer(const Tensor& dy, const Tensor& indices, const Tensor& x) const {
    require_shape(dy, x.shape().with(x.axis(axis), dy.size(axis)), "dvalues");
    require_shape(indices, dy.shape(), "indices");
    return type_of(x);
  }
  void run(Context& ctx, const Tensor& dy, const Tensor& indices, Tensor& dx) const {
    const Dims shape = around_axis(dx, dx.axis(axis));
    const ReturnSlope slopes{dx.raw<float>(), dy.raw<float>(), indices.raw<int64_t>(), shape[1], dy.size(axis),
                             shape[2],        ctx.fault()};
    if (ctx.target().device.is_cpu() && dx.count() > 0)
      return for_each(kernels::Cpu{}, shape[0], ReturnMatrix{slopes}, shape[1] * shape[2]);
    ctx.fill(dx, 0);
    each_row(ctx, dy.count(), 1, slopes);
  }
};

struct Unique {
  static constexpr auto doc =
      "The distinct values of a vector in ascending order, and the place among them of each input.";

  static void describe(Schema& s) {
    s.takes(Indices{}).input("X").output("distinct").bound().output("places").optional().of(Types<int32_t>{});
  }
  static std::array<TensorType, 2> infer(const Tensor& x) {
    require(x.rank() == 1 && x.count() <= INT32_MAX, "the input must be a vector of at most {} values", INT32_MAX);
    return {type_of(x), {DType::Int32, x.shape()}};
  }
  static void run(Context& ctx, const Tensor& x, Tensor& distinct, Tensor* places) {
    const int64_t count = x.count();
    const View keys = ctx.scratch({1, count}, DType::Int64);
    const View sorted = ctx.scratch({1, count}, DType::Int64);
    const View marks = ctx.scratch({count}, DType::Int32);
    const View wide = ctx.scratch({count}, DType::Int64);
    each(ctx, count, KeyOfValue{keys.raw<Rank>(), IndexList(x)});
    keep_largest(ctx, sorted, keys);
    each(ctx, count, MarkFirst{marks.raw<int32_t>(), sorted.raw<Rank>()});
    const Tensor before = offsets_of(ctx, marks);
    each(ctx, count,
         WriteDistinct{wide.raw<int64_t>(), data_or_null<int32_t>(places), keys.raw<Rank>(), sorted.raw<Rank>(),
                       before.raw<int64_t>(), count},
         16);
    distinct.shrink_to(last_of(before));
    ctx.copy(distinct, wide.slice(0, 0, distinct.count()));
  }
};

#endif

}  // namespace ranking

using namespace ranking;

#ifdef __CUDACC__
template void
compile<Over<PlaceOfExtreme, WideNumbers>, Over<RankOfValue, Ranked>, IndexOfRank, PlaceInRow, RankRun, BestOfGroup,
        Elements<MaxOf<Rank>>, RankGroup, WriteBest, ReturnSlope, KeyOfValue, MarkFirst, WriteDistinct>();
#else
void register_ranking(Registry& registry) {
  registry.add<ArgExtreme<true>>("ArgMax");
  registry.add<ArgExtreme<false>>("ArgMin");
  registry.add<TopK>("TopK");
  registry.add<TopKGradient>("TopKGradient");
  registry.add<Unique>("Unique");
}
#endif

}  // namespace doppio::ops
