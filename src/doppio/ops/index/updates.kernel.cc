// Operators that write where indices say.
#include "doppio/kernels/ranking.h"
#include "doppio/ops/maps.h"
#include "doppio/ops/update_rows.h"

namespace doppio::ops {
namespace updates {

struct KeyOfIndex {
  uint64_t* keys;
  IndexList indices;
  int64_t rows;
  Fault* fault;
  DOPPIO_HD void operator()(int64_t k) const {
    keys[k] = fault->check_index(indices[k], rows) ? ~(static_cast<uint64_t>(indices[k]) << 32 | k) : 0;
  }
};

template <class T>
struct Assign {
  T* data;
  const T* slices;
  int64_t width;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row, int64_t k) const {
    team.each(width, [&](int64_t j) { data[row * width + j] = slices[k * width + j]; });
  }
  DOPPIO_HD void column(int64_t row, int64_t j, const Positions& positions) const {
    data[row * width + j] = slices[positions[positions.count - 1] * width + j];
  }
};

/// Adds weighted slices to rows. A GPU first sums each block of the sorted indices that names only one row.
template <class T>
struct Accumulate {
  static constexpr int64_t kBlock = 64;
  T* data;
  const T* slices;
  const float* weights;
  int64_t weight_step;  ///< 0 if the slices share one weight, or 1
  int64_t width;
  const float* first_factor;  ///< or null
  SortedIndices sorted;
  T* block_sums;  ///< null if there are too few indices to repay that

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row, int64_t k) const {
    T* const out = data + row * width;
    const T factor = weights[k * weight_step];
    team.each(width, [&](int64_t j) { out[j] += factor * slices[k * width + j]; });
  }
  DOPPIO_HD T plus(T total, int64_t j, const Positions& positions) const {
    positions.each([&](int64_t k) { return std::pair(weights[k * weight_step], slices[k * width + j]); },
                   [&](int64_t, std::pair<float, T> term) { total += term.first * term.second; });
    return total;
  }
  DOPPIO_HD void column(int64_t row, int64_t j, const Positions& positions) const {
    const int64_t start = positions.keys - sorted.keys;
    const int64_t first = ceil_div(start, kBlock), end = (start + positions.count) / kBlock;
    T total = data[row * width + j];
    const T factor = first_factor != nullptr ? *first_factor : 1;
    for (int64_t i = 0; factor != 1 && i < positions.count; ++i) total *= factor;
    int64_t done = 0;
    if (block_sums != nullptr && first < end) {
      total = plus(total, j, positions.part(0, first * kBlock - start));
      for (int64_t block = first; block < end; ++block) total += block_sums[block * width + j];
      done = end * kBlock - start;
    }
    data[row * width + j] = plus(total, j, positions.part(done, positions.count));
  }
};

template <class T>
struct SumBlock {
  Accumulate<T> work;
  DOPPIO_HD void operator()(int64_t i) const {
    int64_t block = i;
    const int64_t j = take_digit(block, work.width), first = block * work.kBlock;
    if (work.sorted.row(first) == work.sorted.row(first + work.kBlock - 1) && work.sorted.keys[first] != 0)
      work.block_sums[i] = work.plus(0, j, {work.sorted.keys + first, work.kBlock});
  }
};

struct FlatTarget {
  int64_t* targets;
  IndexList indices;
  int64_t sizes[kMaxRank], strides[kMaxRank];
  int64_t rank, axis, limit;
  Fault* fault;
  DOPPIO_HD void operator()(int64_t k) const {
    const int64_t index = fault->check_index(indices[k], limit) ? indices[k] : 0;
    int64_t target = 0;
    for (int64_t i = rank - 1, rest = k; i >= 0; --i) {
      const int64_t position = take_digit(rest, sizes[i]);
      target += (i == axis ? index : position) * strides[i];
    }
    targets[k] = target;
  }
};

template <class T>
struct ReturnPick {
  static constexpr bool kShared = true;
  T* dx;
  const T* dy;
  IndexList indices;
  int64_t picks, size, width;
  int64_t run;  ///< the picks of a row: one, or all
  bool shared_indices;
  Fault* fault;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const int64_t outer = row * run / picks;
    for (int64_t at = row * run; at < (row + 1) * run; ++at) {
      const int64_t given = indices[shared_indices ? at - outer * picks : at];
      const int64_t index = given < 0 && given >= -size ? given + size : given;
      if (!fault->check_index(index, size)) continue;
      T* const out = dx + (outer * size + index) * width;
      width == 1 ? Team::add_shared(*out, dy[at])
                 : team.each(width, [&](int64_t j) { Team::add_shared(out[j], dy[at * width + j]); });
    }
  }
};

template <class T>
using Assigning = InColumns<Assign<T>>;
template <class T>
using Accumulating = Types<InColumns<Accumulate<T>>, SumBlock<T>>;
using Words = Types<uint8_t, int32_t>;

#ifndef __CUDACC__

template <class T>
struct ScaleRow {
  T* data;
  T factor;
  int64_t width;
  void operator()(kernels::VectorTeam team, int64_t row, int64_t) const {
    team.each(width, [&](int64_t j) { data[row * width + j] *= factor; });
  }
};

void assign_rows(Context& ctx, const View& data, const View& indices, const View& slices) {
  const int64_t bytes = as_rows(data).size(1) * item_size(data.dtype());
  const bool aligned = (bytes | address_of(data.raw()) | address_of(slices.raw())) % 4 == 0;
  dispatch(Words{}, aligned ? DType::Int32 : DType::UInt8, [&]<class T>() {
    const int64_t width = bytes / int64_t{sizeof(T)};
    RowUpdates(ctx, indices, data)(Assign<T>{data.raw<T>(), slices.raw<T>(), width});
  });
}

void require_slices(const View& data, const View& indices, const View& slices) {
  require(slices.dtype() == data.dtype() &&
              slices.count() == indices.count() * data.shape().from(data.axis(0) + 1).product(),
          "there must be one row like those of {} for each index, got {}", data, slices);
}

struct ScatterAssign {
  static constexpr auto doc =
      "The data, with the rows that the indices name replaced. Of repeated indices the last wins.";

  static void describe(Schema& s) {
    s.takes(PlainTypes{}).input("data").input("indices").of(Indices{}).input("slices").output("Y").updates(0);
  }
  static TensorType infer(const Tensor& data, const Tensor& indices, const Tensor& slices) {
    require_slices(data, indices, slices);
    return type_of(data);
  }
  static void run(Context& ctx, const Tensor& data, const Tensor& indices, const Tensor& slices, Tensor& y) {
    ctx.updated(y, data);
    assign_rows(ctx, y, indices, slices);
  }
};

struct ScatterWeightedSum {
  static constexpr auto doc =
      "For each index, multiplies that row of the data by its weight. Then adds each further tensor's rows, times the "
      "weight after it.";

  static void describe(Schema& s) {
    s.takes(Reals{}).input("data").input("weight").of(Float{}).input("indices").of(Indices{});
    s.input("slices_and_weights").repeated().of(Reals{}).output("Y").updates(0);
  }
  static TensorType infer(const Tensor& data, const Tensor& weight, const Tensor& indices, Inputs pairs) {
    require_count(weight, 1, "a weight");
    require(pairs.size() % 2 == 0, "each tensor of slices needs its weight");
    for (size_t i = 0; i < pairs.size(); i += 2) {
      require_slices(data, indices, *pairs[i]);
      require(pairs[i + 1]->dtype() == DType::Float32 && pairs[i + 1]->count() == 1,
              "a weight must be one float32, got {}", *pairs[i + 1]);
    }
    return type_of(data);
  }
  static void run(Context& ctx, const Tensor& data, const Tensor& weight, const Tensor& indices, Inputs pairs,
                  Tensor& y) {
    ctx.updated(y, data);
    const RowUpdates update(ctx, indices, y);
    for (size_t i = 0; i < pairs.size(); i += 2)
      update.add(as_rows(y), *pairs[i], *pairs[i + 1], i == 0 ? weight.raw<float>() : nullptr);
  }
};

struct Scatter {
  static constexpr auto doc =
      "The data, with each update at its own position, but with its index on `axis`. Of several the last wins.";
  int64_t axis = 1;

  void describe(Schema& s) {
    s.takes(PlainTypes{})
        .input("data")
        .input("indices")
        .of(Indices{})
        .input("updates")
        .output("Y")
        .updates(0)
        .attribute("axis", axis, "the axis");
  }
  TensorType infer(const Tensor& data, const Tensor& indices, const Tensor& values) const {
    require_shape(values, indices.shape(), "the updates");
    require(indices.rank() == data.rank() && (data.size(axis) > 0 || indices.count() == 0),
            "the indices must have the data's rank, and something to name");
    for (int i = 0; i < data.rank(); ++i)
      require(i == data.axis(axis) || indices.size(i) <= data.size(i),
              "the indices are longer than the data on axis {}", i);
    return type_of(data);
  }
  void run(Context& ctx, const Tensor& data, const Tensor& indices, const Tensor& values, Tensor& y) const {
    ctx.updated(y, data);
    const View targets = ctx.scratch({indices.count()}, DType::Int64);
    FlatTarget find{targets.raw<int64_t>(), IndexList(indices), {},         {}, y.rank(),
                    y.axis(axis),           y.size(axis),       ctx.fault()};
    std::ranges::copy(indices.shape(), find.sizes);
    std::ranges::copy(dense_strides(y.shape()), find.strides);
    each(ctx, targets.count(), find, 16);
    assign_rows(ctx, as_shape(y, {y.count()}), targets, values);
  }
};

struct BatchGatherGradient {
  static constexpr auto doc = "The dense gradient of Gather along an axis. A GPU adds in no fixed order.";
  int64_t axis = 1;
  bool match_outer = false;

  void describe(Schema& s) {
    s.takes(Reals{}).input("data").shape_only().input("indices").of(Indices{}).input("dY").output("dX");
    s.attribute("axis", axis, "as for Gather").attribute("match_outer", match_outer, "as for Gather");
  }
  static TensorType infer(const Tensor& data) { return type_of(data); }
  void run(Context& ctx, const Tensor& data, const Tensor& indices, const Tensor& dy, Tensor& dx) const {
    const Dims shape = around_axis(data, data.axis(axis));
    const int64_t rows = indices.count() * (match_outer ? 1 : shape[0]);
    require(dy.count() == rows * shape[2] && (rows == 0 || (shape[0] > 0 && rows % shape[0] == 0)),
            "dY does not fit the data and the indices");
    ctx.fill(dx, 0);
    if (rows == 0) return;
    const int64_t run = ctx.target().device.is_cpu() ? rows / shape[0] : 1;
    dispatch(Reals{}, dx.dtype(), [&]<class T>() {
      each_row(ctx, rows / run, shape[2],
               ReturnPick<T>{dx.raw<T>(), dy.raw<T>(), IndexList(indices), rows / shape[0], shape[1], shape[2], run,
                             !match_outer, ctx.fault()});
    });
  }
};

#endif

}  // namespace updates

using namespace updates;

#ifdef __CUDACC__
template void
compile<KeyOfIndex, Over<Assigning, Words>, Over<Accumulating, Reals>, FlatTarget, Over<ReturnPick, Reals>>();
#else
RowUpdates::RowUpdates(Context& ctx, const View& indices, const View& table)
    : ctx_(ctx), indices_(indices), count_(indices.count()), rows_(table.size(0)) {
  if (ctx.target().device.is_cpu() || count_ == 0) return;
  const auto rows = static_cast<uint32_t>(std::min<int64_t>(rows_, UINT32_MAX));
  require((rows < UINT32_MAX || table.count() == 0) && count_ < UINT32_MAX,
          "a GPU takes fewer than {} rows and indices", UINT32_MAX);
  const View keys = ctx.scratch({1, count_}, DType::Int64);
  const View sorted = ctx.scratch(keys.shape(), DType::Int64);
  each(ctx, count_, KeyOfIndex{keys.raw<uint64_t>(), indices_, rows_, ctx.fault()});
  const kernels::RankBits bits{32, 32 + std::bit_width(rows | 1)};
  ctx.launch([sorted, keys, bits](auto on) { kernels::keep_largest(on, sorted, keys, bits); });
  sorted_ = sorted.raw<uint64_t>();
}

void RowUpdates::add(const View& matrix, const View& slices, const View& weights, const float* factor) const {
  constexpr int64_t kWorthALaunch = 1024;
  if (count_ == 0) return;
  dispatch(Reals{}, matrix.dtype(), [&]<class T>() {
    Accumulate<T> work{matrix.raw<T>(), slices.raw<T>(), weights.raw<float>(), weights.count() > 1 ? 1 : 0,
                       matrix.size(1),  factor,          {sorted_, count_},    nullptr};
    if (sorted_ == nullptr && factor != nullptr && *factor != 1) by_owner(ScaleRow<T>{work.data, *factor, work.width});
    if (sorted_ != nullptr && count_ >= kWorthALaunch) {
      const View sums = ctx_.scratch({count_ / work.kBlock, work.width}, matrix.dtype());
      work.block_sums = sums.raw<T>();
      each(ctx_, sums.count(), SumBlock<T>{work}, work.kBlock);
    }
    (*this)(work);
  });
}

void register_updates(Registry& registry) {
  registry.add<ScatterAssign>("ScatterAssign");
  registry.add<ScatterWeightedSum>("ScatterWeightedSum");
  registry.add<Scatter>("Scatter");
  registry.add<BatchGatherGradient>("BatchGatherGradient");
}
#endif

}  // namespace doppio::ops
