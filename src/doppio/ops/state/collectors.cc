// Operators that keep some of the rows that they have seen. The rows stay on the device, and the counters on the host.
#include <array>
#include <map>
#include <unordered_set>

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/index/scatter.kernel.h"
#include "doppio/ops/state/objects.h"

namespace doppio::ops {
namespace {

int64_t counter(const Tensor& tensor) {
  require(tensor.count() == 1, "a counter must have one element, got {}", tensor);
  const int64_t value = tensor.to_vector<int64_t>()[0];
  require(value >= 0, "a counter cannot be negative, got {}", value);
  return value;
}

void set_counter(const View& tensor, int64_t value) { write_integers(tensor, {&value, 1}); }

int64_t rows_of(const View& buffer) { return buffer.rank() == 0 ? 0 : buffer.size(0); }

struct Collecting {
  int64_t limit = 0;

  void describe_limit(Schema& s) {
    s.effect().attribute("num_to_collect", limit, "the most rows to keep").required().at_least(1);
  }

  TensorType buffer_type(const View& buffer, const View& data, int64_t added) const {
    require(data.rank() >= 1 && buffer.rank() >= 1, "the buffer and the data need rows");
    require(rows_of(buffer) == 0 || (buffer.dtype() == data.dtype() && buffer.shape().from(1) == data.shape().from(1)),
            "the rows of the buffer and the data differ");
    require(rows_of(buffer) <= limit, "the buffer has {} rows, more than the {} to collect", rows_of(buffer), limit);
    return {data.dtype(), data.shape().with(0, std::min(rows_of(buffer) + added, limit))};
  }

  /// Makes `kept` a tensor of this type that starts with the buffer's rows, and that the step may overwrite.
  static void grow(Context& ctx, const Tensor& buffer, const TensorType& type, Tensor& kept) {
    constexpr double kGrowthPct = 50;
    if (rows_of(buffer) == 0) {
      kept = Tensor::empty(type.shape, type.dtype, ctx.target().device);
    } else {
      if (!kept.defined()) kept = buffer.clone();
      kept.extend_to(type.shape[0], kGrowthPct);
    }
    ctx.writing(kept);
  }
};

struct LastNWindowCollector : Collecting {
  static constexpr auto doc =
      "Keeps the last rows seen in a ring, whose next place is `next`. A batch larger than the ring leaves its last "
      "rows in order. A buffer with no rows resets the counters.";

  void describe(Schema& s) {
    describe_limit(s);
    s.input("buffer")
        .of(AllTypes{})
        .input("next")
        .on_host()
        .of(Indices{})
        .input("data")
        .input("mutex")
        .optional()
        .locks();
    s.input("visited").optional().on_host().of(Indices{});
    s.output("buffer")
        .view()
        .in_place()
        .output("next")
        .on_host()
        .output("visited")
        .optional(s.input_count() < 5)
        .on_host();
    require(s.output_count() < 3 || s.input_count() == 5, "the output `visited` needs that input");
  }
  std::array<TensorType, 3> infer(const Tensor& buffer, const Tensor& next, const Tensor& data, const Tensor*,
                                  const Tensor* visited) const {
    const TensorType type = buffer_type(buffer, data, rows_of(data));
    const int64_t rows = rows_of(buffer);
    require(rows == 0 || (rows < limit ? counter(next) == rows : counter(next) < limit),
            "{} is not the next place in a ring of {} rows", counter(next), rows);
    return {type, TensorType::like(next), TensorType::like(visited != nullptr ? *visited : next)};
  }
  void run(Context& ctx, const Tensor& buffer, const Tensor& next, const Tensor& data, const Tensor*,
           const Tensor* visited, Tensor& kept, Tensor& new_next, Tensor* new_visited) const {
    const bool fresh = rows_of(buffer) == 0;
    const int64_t count = std::min(rows_of(data), limit);
    const int64_t start = fresh || rows_of(data) > limit ? 0 : counter(next);
    const int64_t seen = checked_add(fresh || visited == nullptr ? 0 : counter(*visited), rows_of(data));
    grow(ctx, buffer, buffer_type(buffer, data, count), kept);

    const View last = data.View::slice(0, rows_of(data) - count, count);
    const int64_t until_wrap = std::min(count, limit - start);
    ctx.copy(kept.View::slice(0, start, until_wrap), last.slice(0, 0, until_wrap));
    ctx.copy(kept.View::slice(0, 0, count - until_wrap), last.slice(0, until_wrap, count - until_wrap));
    set_counter(new_next, (start + count) % limit);
    if (new_visited != nullptr) set_counter(*new_visited, seen);
  }
};

struct ReservoirSampling : Collecting {
  static constexpr auto doc =
      "Keeps a uniform sample of all the rows seen. With ids, a row whose id is in the sample, or came earlier in the "
      "batch, is skipped and not counted. A reservoir with no rows resets the count and the map.";
  static constexpr size_t kMapInput = 5;
  static constexpr size_t kMapOutput = 2;

  void describe(Schema& s) {
    describe_limit(s);
    const bool no_ids = s.input_count() <= 4;
    s.input("reservoir").of(AllTypes{}).input("visited").on_host().of(Indices{}).input("data").input("mutex").locks();
    s.input("ids").optional(no_ids).on_host().of(Indices{}).input("id_to_pos").optional(no_ids).object();
    s.input("pos_to_id").optional(no_ids).on_host().of(AllTypes{});
    s.output("reservoir").view().in_place().bound().output("visited").on_host();
    if (no_ids && !s.documenting()) return;
    s.output("id_to_pos").optional(no_ids).object().output("pos_to_id").optional(no_ids).view().on_host();
  }

  std::array<TensorType, 4> infer(const Tensor& reservoir, const Tensor& visited, const Tensor& data, const Tensor*,
                                  const Tensor* ids, const Tensor*, const Tensor* owners) const {
    const TensorType type = buffer_type(reservoir, data, rows_of(data));
    const int64_t rows = rows_of(reservoir);
    require(rows == 0 || counter(visited) >= rows, "the reservoir has {} rows, but only {} were visited", rows,
            counter(visited));
    require(ids == nullptr || ids->shape() == Dims{rows_of(data)}, "there must be one id for each row");
    require(ids == nullptr || rows == 0 || (owners->dtype() == DType::Int64 && owners->shape() == Dims{rows}),
            "pos_to_id must have one int64 for each row of the reservoir");
    return {type, TensorType::like(visited), {}, {DType::Int64, {type.shape[0]}}};
  }

  /// What a batch does, worked out before anything changes.
  struct Draw {
    int64_t rows;
    int64_t visited;
    std::map<int64_t, int64_t> row_by_place;
  };

  Draw draw(kernels::Random random, Draw state, int64_t count, const std::vector<int64_t>& ids,
            const IntegerMap* held) const {
    std::unordered_set<int64_t> in_batch;
    for (int64_t row = 0; row < count; ++row) {
      if (!ids.empty() && (!in_batch.insert(ids[row]).second || (held != nullptr && held->contains(ids[row]))))
        continue;
      state.visited = checked_add(state.visited, 1);
      const int64_t place = state.rows < limit ? state.rows++ : random.below(row, state.visited);
      if (place < limit) state.row_by_place[place] = row;
    }
    return state;
  }

  void run(Context& ctx, const Tensor& reservoir, const Tensor& visited, const Tensor& data, const Tensor*,
           const Tensor* given_ids, const Tensor*, const Tensor* given_owners, Tensor& kept, Tensor& new_visited,
           Tensor*, Tensor* new_owners) const {
    const int64_t rows = rows_of(reservoir);
    IntegerMap* const places = given_ids != nullptr ? &ctx.input_blob(kMapInput).get<IntegerMap>() : nullptr;
    const std::vector<int64_t> ids = places != nullptr ? given_ids->to_vector<int64_t>() : std::vector<int64_t>();
    const Draw result = draw(ctx.random(), {rows, rows == 0 ? 0 : counter(visited), {}}, rows_of(data), ids,
                             rows == 0 ? nullptr : places);

    std::vector<int64_t> pairs;
    for (const auto& [place, row] : result.row_by_place) pairs.insert(pairs.end(), {place, row});
    const Tensor placed = Tensor::of(pairs, {std::ssize(pairs) / 2, 2}).to(ctx.target().device);
    grow(ctx, reservoir, buffer_type(reservoir, data, result.rows - rows), kept);
    ctx.launch(PlaceRowsKernel{as_shape(kept, matrix_shape(kept, 1)), data, ctx.reading(placed)});
    set_counter(new_visited, result.visited);
    if (places == nullptr) return;

    std::vector<int64_t> owners = rows == 0 ? std::vector<int64_t>() : given_owners->to_vector<int64_t>();
    owners.resize(result.rows);
    if (rows == 0) places->clear();
    for (const auto& [place, row] : result.row_by_place) {
      if (place < rows) places->erase(owners[place]);
      (*places)[owners[place] = ids[row]] = place;
    }
    *new_owners = Tensor::of(owners);
    ctx.output_blob(kMapOutput) = ctx.input_blob(kMapInput);
  }
};

}  // namespace

void register_collectors(Registry& registry) {
  registry.add<LastNWindowCollector>("LastNWindowCollector");
  registry.add<ReservoirSampling>("ReservoirSampling");
}

}  // namespace doppio::ops
