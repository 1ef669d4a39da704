// Reductions over runs of rows.
#include "doppio/ops/reduce.h"
#include "doppio/ops/segments/lengths.h"
#include "doppio/ops/segments/quantized.h"
#include "doppio/ops/segments/row_sums.h"
#ifndef __CUDACC__
#include "doppio/ops/segments/segmented.h"
#endif

namespace doppio::ops {
namespace segment_sums {

constexpr size_t kMostLookups = 32;

struct JoinLengths {
  int64_t* joined;
  int64_t segments;
  IndexList lengths[kMostLookups];

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t lookup) const {
    team.each(segments, [&](int64_t i) { joined[lookup * segments + i] = lengths[lookup][i]; });
  }
};

/// The rows of uint8 data are quantised.
template <class T>
using Result = std::conditional_t<std::is_same_v<T, uint8_t>, float, Wide<T>>;

template <class T, size_t Capacity = 1, class Total = SumOf<Result<T>>>
struct ReduceSegment {
  using Stored = T;
  using Value = Result<T>;
  static constexpr bool kHasRowSum = std::is_same_v<Total, SumOf<float>> && !is_half<T>;
  struct Table : NamedRows<T> {
    Value* y;
    int64_t y_pitch;
  };
  const int64_t* all_offsets;
  int64_t segments, width;
  const Value* weights;
  bool mean;
  Fault* fault;
  RowSum<T> row_sum;
  Table tables[Capacity];

  template <class Team>
  DOPPIO_HD int64_t checked_length(Team team, const Table& table, const int64_t* offsets, int64_t segment) const {
    const auto between = [&](int64_t from, int64_t to) {
      return static_cast<int64_t>(kernels::wrapping(offsets[to]) - kernels::wrapping(offsets[from]));
    };
    if (between(0, segments) != table.items) fault->report(Fault::LengthsTotal, between(0, segments), table.items);
    const int64_t begin = between(0, segment);
    const int64_t length = between(segment, segment + 1);
    if (length < 0 || length > table.items) fault->report(Fault::Length, length, table.items);
    if (begin < 0 || length < 0 || length > table.items - begin) return 0;
    const auto outside = [&](int64_t k) {
      return static_cast<uint64_t>(table.indices[begin + k]) >= static_cast<uint64_t>(table.rows) ? k : -1;
    };
    const int64_t bad = table.sparse ? team.max(length, outside) : -1;
    return bad < 0 || fault->check_index(table.indices[begin + bad], table.rows) ? length : 0;
  }

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const int64_t lookup = Capacity == 1 ? 0 : item / segments;
    const int64_t segment = item - lookup * segments;
    const Table& table = tables[lookup];
    const int64_t* const offsets = all_offsets + lookup * segments;
    const int64_t length = checked_length(team, table, offsets, segment);
    Value* const out = table.y + segment * table.y_pitch;
    if (length == 0) return team.each(width, [&](int64_t j) { out[j] = 0; });
    const int64_t begin = offsets[segment] - offsets[0];
    const Value share = mean ? 1 / static_cast<Value>(length) : 1;
#ifndef __CUDACC__
    if constexpr (kHasRowSum) return row_sum(out, width, table, begin, begin + length, weights, share);
#endif
    const auto row = [&, rows = NamedRows<T>(table)](int64_t k) {
      const T* const values = rows[begin + k];
      rows.prefetch_after(begin + k, 0, std::min<int64_t>(width, 512 / sizeof(T)));
#ifndef __CUDACC__
      asm volatile("");  // or g++ merges the loops of two rows into one scalar loop
#endif
      const Value weight = weights != nullptr ? weights[begin + k] : 1;
      if constexpr (std::is_same_v<T, uint8_t>) {
        return [values, line = Quantization::of(values + width).times(weight)](int64_t j) {
          return line.value(values[j]);
        };
      } else {
        return [values, weight](int64_t j) { return weight * widen(values[j]); };
      }
    };
    constexpr Value kStart = Total::kStart;
    const auto store = [&](int64_t j, Value total) { out[j] = total * share; };
#ifdef __CUDACC__
    if (width > 64) return team.template fold<4>(length, width, kStart, Total{}, row, store);
#endif
    team.fold(length, width, kStart, Total{}, row, store);
  }
};

template <class T>
using SumSegment = ReduceSegment<T>;
template <class T>
using SumSegments = ReduceSegment<T, kMostLookups>;
template <class T>
using MaxSegment = ReduceSegment<T, 1, MaxOf<T>>;
using Stored = Types<float, double, Float16, BFloat16, uint8_t>;

#ifndef __CUDACC__

/// The rows of `y` may have gaps between them.
struct Lookup {
  View y;
  Segmented in;
};

template <class Kernel>
void start(Context& ctx, std::span<const Lookup> lookups, const View& lengths, bool mean) {
  const auto& [y, first] = lookups[0];
  using T = typename Kernel::Stored;
  Kernel kernel{offsets_of(ctx, lengths).raw<int64_t>(),
                y.size(0),
                y.size(1),
                data_or_null<typename Kernel::Value>(first.weights),
                mean,
                ctx.fault()};
  if constexpr (Kernel::kHasRowSum) kernel.row_sum = row_sum_for<T>(y.size(1));
  const int64_t pitch = as_rows(*first.data).size(1);
  auto* table = kernel.tables;
  for (const auto& [out, in] : lookups) {
    const NamedRows<T> rows{in.data->template raw<T>(), in.index_list(), in.items(),
                            in.data->size(0),           pitch,           in.indices != nullptr};
    *table++ = {rows, out.template raw<typename Kernel::Value>(), out.strides()[0]};
  }
  // The CPU needs to know the work of a segment, and a GPU its width.
  const int64_t work = ctx.target().device.is_gpu() ? 1 : first.items() / std::max<int64_t>(y.size(0), 1) + 1;
  each_row(ctx, lengths.count(), y.size(1) * work, kernel);
}

void reduce_segments(Context& ctx, const Lookup& lookup, const View& lengths, Reducer reducer) {
  require(lengths.count() > 0 || lookup.in.items() == 0, "there are {} items, but no lengths", lookup.in.items());
  const DType dtype = lookup.in.data->dtype();
  if (reducer == Reducer::Max)
    return dispatch(Reals{}, dtype, [&]<class T>() { start<MaxSegment<T>>(ctx, {&lookup, 1}, lengths, false); });
  dispatch(Stored{}, dtype,
           [&]<class T>() { start<SumSegment<T>>(ctx, {&lookup, 1}, lengths, reducer == Reducer::Mean); });
}

template <bool Sparse, Reducer R, bool Quantized = false>
struct ByLengths : SegmentReduction {
  static constexpr auto doc =
      "Cuts the rows, or the indices of rows, into segments of the given lengths, and reduces each. An empty one gives "
      "zeros, and 16-bit or quantised data float32.";
  ByLengths() : SegmentReduction{Cut::Lengths, Sparse, R} {}

  void describe(Schema& s) {
    describe_ports(s.takes(Quantized ? DTypeSet(DType::UInt8) : R == Reducer::Max ? DTypeSet(Reals{}) : Floats{}));
    s.of(Reals{});
  }
  TensorType infer(Inputs inputs) const {
    const Segmented in = checked(inputs);
    const Dims shape = Quantized ? dequantized_shape(*in.data) : in.data->shape();
    return {result_dtype(*in.data), shape.with(0, in.segments->count())};
  }
  void run(Context& ctx, Inputs inputs, Tensor& y) const {
    reduce_segments(ctx, {as_rows(y), checked(inputs)}, *inputs.back(), R);
  }
  void gradient(Gradient& g) const
    requires(!Quantized)
  {
    emit_gradient(g);
  }
};

template <bool Sparse, Reducer R>
struct BySortedIds : SegmentReduction {
  static constexpr auto doc =
      "Reduces the rows, or the rows that indices name, by their ids, which ascend from 0 without gaps.";
  BySortedIds() : SegmentReduction{Cut::Sorted, Sparse, R} {}

  void describe(Schema& s) { describe_ports(s.not_inferable().takes(Reals{})).view(); }
  void run(Context& ctx, Inputs inputs, Tensor& y) const {
    const Segmented in = checked(inputs);
    const View lengths = lengths_of_sorted(ctx, *in.segments, {}, false);
    y = fresh(ctx, {in.data->dtype(), in.data->shape().with(0, lengths.count())});
    reduce_segments(ctx, {as_rows(y), in}, lengths, R);
  }
  void gradient(Gradient& g) const { emit_gradient(g); }
};

struct BatchedLookups {
  static constexpr auto doc = "Several SparseLengthsSum over matrices, with the three inputs of each in turn.";
  ByLengths<true, Reducer::Sum> one;

  void describe(Schema& s) {
    for (size_t i = 0; i < s.output_count(); ++i) {
      one.describe(s);
      s.strided();
    }
  }
  std::vector<TensorType> infer(Inputs inputs) const {
    std::vector<TensorType> types;
    for (size_t i = 0; i < inputs.size(); i += 3) types.push_back(one.infer(inputs.subspan(i, 3)));
    return types;
  }

  static void look_up(Context& ctx, const std::vector<Lookup>& batch) {
    const int64_t segments = batch[0].y.size(0);
    if (batch.size() == 1 || segments == 0) {
      for (const Lookup& lookup : batch) reduce_segments(ctx, lookup, *lookup.in.segments, Reducer::Sum);
      return;
    }
    const View lengths = ctx.scratch({std::ssize(batch) * segments}, DType::Int64);
    JoinLengths join{lengths.raw<int64_t>(), segments, {}};
    for (size_t i = 0; i < batch.size(); ++i) join.lengths[i] = IndexList(*batch[i].in.segments);
    each_row(ctx, std::ssize(batch), segments, join);
    dispatch(Floats{}, batch[0].in.data->dtype(),
             [&]<class T>() { start<SumSegments<T>>(ctx, batch, lengths, false); });
  }

  void run(Context& ctx, Inputs inputs, Outputs sums) const {
    std::vector<Lookup> batch;
    batch.reserve(sums.size());
    for (size_t i = 0; i < sums.size(); ++i) {
      const View& y = sums[i];
      const bool by_rows = y.strides()[1] == 1;
      const Lookup lookup{by_rows ? y : ctx.scratch(y.shape(), y.dtype()), one.checked(inputs.subspan(3 * i, 3))};
      if (!by_rows) {
        look_up(ctx, {lookup});
        ctx.copy(y, lookup.y);
        continue;
      }
      if (!batch.empty() && (batch.size() == kMostLookups || batch[0].y.shape() != y.shape()))
        look_up(ctx, std::exchange(batch, {}));
      batch.push_back(lookup);
    }
    if (!batch.empty()) look_up(ctx, batch);
  }
};

template <Reducer R>
void add_reducer(Registry& registry) {
  const std::string kind(to_string(R));
  registry.add<ByLengths<false, R>>("Lengths" + kind);
  registry.add<ByLengths<true, R>>("SparseLengths" + kind);
  registry.add<ByLengths<true, R, true>>("SparseLengths" + kind + "Fused8BitRowwise");
  registry.add<BySortedIds<false, R>>("SortedSegment" + kind);
  registry.add<BySortedIds<true, R>>("SparseSortedSegment" + kind);
}

#endif

}  // namespace segment_sums

using namespace segment_sums;

#ifdef __CUDACC__
template void compile<JoinLengths, Over<SumSegment, Stored>, Over<SumSegments, Floats>, Over<MaxSegment, Reals>>();
#else
void register_segment_sums(Registry& registry) {
  add_reducer<Reducer::Sum>(registry);
  add_reducer<Reducer::Mean>(registry);
  add_reducer<Reducer::WeightedSum>(registry);
  registry.add<ByLengths<false, Reducer::Max>>("LengthsMax");
  registry.add_internal<BatchedLookups>("BatchedLookups");
}
#endif

}  // namespace doppio::ops
