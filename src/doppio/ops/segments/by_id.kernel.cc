// Reductions by segment ids, other than the sums of ascending ones, and the gradients of all segment reductions.
#include "doppio/ops/segments/lengths.h"
#ifndef __CUDACC__
#include "doppio/ops/segments/segmented.h"
#endif

namespace doppio::ops {
namespace unsorted_segments {

template <class T>
struct Share {
  const T* weights;
  IndexList counts;
  bool mean;
  DOPPIO_HD T of(int64_t item, int64_t segment) const {
    return weights != nullptr ? weights[item] : mean ? 1 / static_cast<T>(counts[segment]) : 1;
  }
};

struct Rows {
  IndexList indices;
  bool sparse;
  int64_t count;  ///< -1 without data. A null address cannot tell, because empty data may have one.
  DOPPIO_HD int64_t of(int64_t item) const { return sparse ? indices[item] : item; }
};

template <class T>
struct AddItem {
  static constexpr bool kShared = true;
  T* y;
  const T* data;
  IndexList ids;
  Rows rows;
  Share<T> share;
  int64_t segments, width;
  Fault* fault;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const int64_t id = ids[item], row = rows.of(item);
    if (!fault->check_index(id, segments) || !fault->check_index(row, rows.count)) return;
    const T factor = share.of(item, id);
    team.each(width, [&](int64_t j) { Team::add_shared(y[id * width + j], factor * data[row * width + j]); });
  }
};

template <class T>
struct SpreadItem {
  T *dx, *dweights;
  const T *dy, *data, *largest;
  IndexList ids;
  Rows rows;
  Share<T> share;
  int64_t segments, width;
  Fault* fault;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    spread(team, item, ids[item]);
  }
  template <class Team>
  DOPPIO_HD void spread(Team team, int64_t item, int64_t id) const {
    const int64_t row = rows.of(item);
    if (!fault->check_index(id, segments) || (rows.count >= 0 && !fault->check_index(row, rows.count))) return;
    const T factor = share.of(item, id);
    const T* const slope = dy + id * width;
    T* const out = dx + item * width;
    if (largest != nullptr)
      return team.each(width,
                       [&](int64_t j) { out[j] = data[row * width + j] == largest[id * width + j] ? slope[j] : 0; });
    team.each(width, [&](int64_t j) { out[j] = factor * slope[j]; });
    if (dweights == nullptr) return;
    const T product = team.sum(width, [&](int64_t j) { return slope[j] * data[row * width + j]; });
    team.once([&] { dweights[item] = product; });
  }
};

template <class T>
struct LogOfSum {
  T* y;
  const T* x;
  Offsets offsets;
  int64_t width;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t segment = i / width, first = offsets.starts[segment], last = offsets.starts[segment + 1];
    const T* const column = x + i % width;
    T largest = std::numeric_limits<T>::lowest(), sum = 0;
    for (int64_t k = first; k < last; ++k) largest = std::max(largest, column[k * width]);
    for (int64_t k = first; k < last; ++k) sum += kernels::exp(column[k * width] - largest);
    y[i] = largest > std::numeric_limits<T>::max() ? largest : largest + kernels::log(sum);
  }
};

template <class T>
struct LogOfSumSlope {
  T* dx;
  const T *x, *y, *dy;
  IndexList ids;
  int64_t segments, width;
  Fault* fault;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t id = ids[i / width];
    if (!fault->check_index(id, segments)) return;
    const int64_t result = id * width + i % width;
    dx[i] = dy[result] * kernels::exp(x[i] - y[result]);
  }
};

#ifndef __CUDACC__

struct LogSumExp {
  static constexpr auto doc = "log(sum(exp(rows))) by ids, which ascend from 0 without gaps.";

  static void describe(Schema& s) {
    s.not_inferable().takes(Reals{}).input("data").input("ids").of(Indices{}).output("Y").view();
  }
  static void run(Context& ctx, const Tensor& x, const Tensor& ids, Tensor& y) {
    require_shape(ids, {x.size(0)}, "the ids");
    const Segments segments = segments_of(ctx, lengths_of_sorted(ctx, ids, {}, false), x.size(0));
    y = fresh(ctx, {x.dtype(), x.shape().with(0, segments.offsets().segments)});
    dispatch(Reals{}, x.dtype(), [&]<class T>() {
      each(ctx, y.count(), LogOfSum<T>{y.raw<T>(), x.raw<T>(), segments.offsets(), as_rows(x).size(1)}, 32);
    });
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.x(0), g.y(0), g.dy(0), g.x(1)}, {g.dx(0)}); }
};

struct LogSumExpGradient {
  static constexpr auto doc = kGradientDoc;

  static void describe(Schema& s) {
    inputs(s.takes(Reals{}), {"data", "Y", "dY"}).input("ids").of(Indices{}).output("dX");
  }
  static TensorType infer(const Tensor& x, const Tensor& y, const Tensor& dy, const Tensor& ids) {
    require_shape(ids, {x.size(0)}, "the ids");
    require_shape(y, x.shape().with(0, y.size(0)), "Y");
    require_shape(dy, y.shape(), "dY");
    return type_of(x);
  }
  static void run(Context& ctx, const Tensor& x, const Tensor& y, const Tensor& dy, const Tensor& ids, Tensor& dx) {
    dispatch(Reals{}, x.dtype(), [&]<class T>() {
      each(ctx, x.count(),
           LogOfSumSlope<T>{dx.raw<T>(), x.raw<T>(), y.raw<T>(), dy.raw<T>(), IndexList(ids), y.size(0),
                            as_rows(x).size(1), ctx.fault()},
           8);
    });
  }
};

template <bool Sparse, Reducer R>
struct ByAnyIds : SegmentReduction {
  static constexpr auto doc =
      "Reduces the rows, or the rows that indices name, by their ids. An empty segment gives zeros. A GPU adds in no "
      "fixed order.";
  int64_t given_count = -1;
  ByAnyIds() : SegmentReduction{Cut::Unsorted, Sparse, R} {}

  void describe(Schema& s) {
    describe_ports(s.not_inferable().takes(Reals{})).view();
    s.attribute("num_segments", given_count, "the rows of the result; just enough if -1").at_least(-1);
  }
  void run(Context& ctx, Inputs inputs, Tensor& y) const {
    const Segmented in = checked(inputs);
    const int64_t count = given_count >= 0 ? given_count : checked_add(largest_of(ctx, *in.segments, -1), 1);
    ctx.fill(y = fresh(ctx, {in.data->dtype(), in.data->shape().with(0, count)}), 0);
    const IndexList counts = R == Reducer::Mean ? IndexList(count_ids(ctx, *in.segments, count)) : IndexList();
    const int64_t width = as_rows(y).size(1);
    dispatch(Reals{}, y.dtype(), [&]<class T>() {
      each_row(ctx, in.items(), width,
               AddItem<T>{y.raw<T>(),
                          in.data->raw<T>(),
                          IndexList(*in.segments),
                          {in.index_list(), Sparse, in.data->size(0)},
                          {data_or_null<T>(in.weights), counts, R == Reducer::Mean},
                          count,
                          width,
                          ctx.fault()});
    });
  }
  void gradient(Gradient& g) const { emit_gradient(g); }
};

/// For the CPU, which walks through checked lengths and needs no list of ids.
template <class T>
struct SpreadSegment {
  SpreadItem<T> items;
  const int64_t* starts;

  void operator()(kernels::VectorTeam team, int64_t id) const {
    for (int64_t item = starts[id]; item < starts[id + 1]; ++item) items.spread(team, item, id);
  }
};

/// The same for rows of one value, and no data.
template <class T>
struct SpreadScalar {
  T* dx;
  const T* dy;
  Share<T> share;
  const int64_t* starts;

  void operator()(int64_t id) const {
    const T slope = dy[id];
    for (int64_t item = starts[id], end = starts[id + 1]; item < end; ++item) {
      dx[item] = share.of(item, id) * slope;
      asm volatile("");  // most segments are too short to repay the set-up of a vector loop
    }
  }
};

/// What follows the segments among a gradient's inputs.
enum class Then : uint8_t { Nothing, Items, Data, DataAndIndices };

struct SegmentGradient {
  static constexpr auto doc = "The gradient of each item of the segment reduction that it is named after.";
  Cut cut;
  Reducer reducer;
  Then then;

  bool has_first() const { return reducer == Reducer::WeightedSum || reducer == Reducer::Max; }
  bool knows_items() const { return cut != Cut::Lengths || then != Then::Nothing; }
  void describe(Schema& s) const {
    s.takes(Reals{});
    if (has_first()) s.input(reducer == Reducer::Max ? "Y" : "weights");
    s.input("dY").input(cut == Cut::Lengths ? "lengths" : "ids").of(Indices{});
    if (then == Then::Items) s.input("items").shape_only().of(AllTypes{});
    if (then >= Then::Data) s.input("data");
    if (then == Then::DataAndIndices) s.input("indices").of(Indices{});
    knows_items() ? s.output("dX") : s.not_inferable().output("dX").view();
    if (then >= Then::Data && reducer == Reducer::WeightedSum) s.output("dweights");
  }
  std::vector<TensorType> infer(Inputs inputs) const {
    if (!knows_items()) return {};
    const Inputs rest = inputs.subspan(has_first() ? 1 : 0);
    const int64_t items = cut == Cut::Lengths ? rest.back()->size(0) : rest[1]->count();
    return {{rest[0]->dtype(), rest[0]->shape().with(rest[0]->axis(0), items)}, type_of(*inputs[0])};
  }

  void run(Context& ctx, Inputs inputs, Tensor& dx, Tensor* dweights) const {
    const Tensor* const first = has_first() ? inputs[0] : nullptr;
    const Inputs rest = inputs.subspan(has_first() ? 1 : 0);
    const Tensor &dy = *rest[0], &segments = *rest[1];
    const Tensor* const data = then >= Then::Data ? rest[2] : nullptr;
    const bool by_lengths = cut == Cut::Lengths;
    require(!by_lengths || dy.size(0) == segments.count(), "dY must have a row for each length");
    const Segments runs =
        by_lengths ? segments_of(ctx, segments, knows_items() ? std::optional(rest.back()->size(0)) : std::nullopt)
                   : Segments{{}, segments.count()};
    const bool mean = reducer == Reducer::Mean;
    const IndexList counts(mean && !by_lengths ? count_ids(ctx, segments, dy.size(0)) : View(segments));
    if (first != nullptr)
      require_shape(*first, reducer == Reducer::Max ? dy.shape() : Dims{runs.items}, "the first input");
    if (data != nullptr) require_shape(*data, dy.shape().with(0, data->size(0)), "the data");
    if (then == Then::DataAndIndices) require_shape(*rest[3], {runs.items}, "the indices");
    if (!knows_items()) dx = fresh(ctx, {dy.dtype(), dy.shape().with(0, runs.items)});
    const bool walks = by_lengths && ctx.target().device.is_cpu();
    const View ids = by_lengths && !walks ? ids_of(ctx, runs) : View(segments);
    const Rows rows{IndexList(*rest.back()), then == Then::DataAndIndices, data != nullptr ? data->size(0) : -1};
    const int64_t width = as_rows(dy).size(1);
    dispatch(Reals{}, dy.dtype(), [&]<class T>() {
      const SpreadItem<T> items{dx.raw<T>(),
                                data_or_null<T>(dweights),
                                dy.raw<T>(),
                                data_or_null<T>(data),
                                reducer == Reducer::Max ? first->raw<T>() : nullptr,
                                IndexList(ids),
                                rows,
                                {reducer == Reducer::WeightedSum ? first->raw<T>() : nullptr, counts, mean},
                                dy.size(0),
                                width,
                                ctx.fault()};
      if (!walks || runs.items == 0) return each_row(ctx, runs.items, width, items);
      ctx.fault()->raise();
      const int64_t* const starts = runs.offsets().starts;
      const int64_t work = dx.count() / dy.size(0) + 1;
      width == 1 && data == nullptr
          ? for_each(kernels::Cpu{}, dy.size(0), SpreadScalar<T>{items.dx, items.dy, items.share, starts}, work)
          : for_each_row(kernels::Cpu{}, dy.size(0), work, SpreadSegment<T>{items, starts});
    });
  }
};

template <Cut C, Reducer R, Then T = Then::Nothing>
struct GradientOf : SegmentGradient {
  GradientOf() : SegmentGradient{C, R, T} {}
};

template <Reducer R>
void add_unsorted(Registry& registry) {
  const std::string kind(to_string(R));
  registry.add<ByAnyIds<false, R>>("UnsortedSegment" + kind);
  registry.add<ByAnyIds<true, R>>("SparseUnsortedSegment" + kind);
  for (const char* stem : {"SortedSegment", "UnsortedSegment"})
    registry.add<GradientOf<Cut::Unsorted, R>>(stem + kind + "Gradient");
  for (const std::string stem : {"Lengths", "SparseLengths"}) {
    registry.add<GradientOf<Cut::Lengths, R>>(text("{}{}Gradient", stem, kind));
    registry.add<GradientOf<Cut::Lengths, R, Then::Items>>(text("{}IndicesInGradient{}Gradient", stem, kind));
  }
}

#endif

}  // namespace unsorted_segments

using namespace unsorted_segments;

#ifdef __CUDACC__
template void
compile<Over<AddItem, Reals>, Over<SpreadItem, Reals>, Over<LogOfSum, Reals>, Over<LogOfSumSlope, Reals>>();
#else
void register_unsorted_segments(Registry& registry) {
  registry.add<LogSumExp>("SortedSegmentRangeLogSumExp");
  registry.add<LogSumExpGradient>("SortedSegmentRangeLogSumExpGradient");
  add_unsorted<Reducer::Sum>(registry);
  add_unsorted<Reducer::Mean>(registry);
  add_unsorted<Reducer::WeightedSum>(registry);
  registry.add<GradientOf<Cut::Lengths, Reducer::Max, Then::Data>>("LengthsMaxWithMainInputAndForwardOutputGradient");
  registry.add<GradientOf<Cut::Lengths, Reducer::WeightedSum, Then::Data>>("LengthsWeightedSumWithMainInputGradient");
  registry.add<GradientOf<Cut::Lengths, Reducer::WeightedSum, Then::DataAndIndices>>(
      "SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient");
}
#endif

}  // namespace doppio::ops
