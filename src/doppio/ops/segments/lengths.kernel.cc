// Conversions between lengths, offsets and segment ids.
#include "doppio/ops/segments/lengths.h"

#include "doppio/kernels/search.h"
#ifndef __CUDACC__
#include "doppio/ops/index/gather.kernel.h"
#include "doppio/ops/reductions/extremes.h"
#endif

namespace doppio::ops {
namespace lengths {

struct CheckLengths {
  IndexList lengths;
  Offsets offsets;
  int64_t items;  ///< -1 if any number will do
  int64_t most;
  Fault* fault;
  DOPPIO_HD void operator()(int64_t i) const {
    if (lengths[i] < 0 || lengths[i] > most) fault->report(Fault::Length, lengths[i], most);
    if (i == 0 && items >= 0 && offsets.starts[offsets.segments] != items)
      fault->report(Fault::LengthsTotal, offsets.starts[offsets.segments], items);
  }
};

template <class T>
struct LocateItem {
  T* out;
  Offsets offsets;
  Numbering numbering;
  int64_t items, run;
  /// Searches for the first item of a run, and walks from there.
  DOPPIO_HD void operator()(int64_t i) const {
    constexpr int kShort = 4;
    const int64_t end = std::min((i + 1) * run, int64_t{items});
    for (int64_t item = i * run, segment = offsets.segment_of(item); item < end; ++segment) {
      segment = kernels::last_where(std::min(segment, offsets.segments - 1), offsets.segments,
                                    [&](int64_t s) { return offsets.starts[s] <= item; });
      const int64_t first = numbering.firsts != nullptr ? numbering.firsts[segment] : segment * numbering.step;
      const int64_t start = offsets.starts[segment], stop = std::clamp(offsets.starts[segment + 1], item + 1, end);
      const auto write = [&](int64_t at) {
        out[at] = static_cast<T>(numbering.counts_on ? first + at - start : first);
      };
      // A short segment needs no loop, since the next ones overwrite what is too much.
      if (stop - item <= kShort && item + kShort <= end) {
        for (int k = 0; k < kShort; ++k) write(item + k);
      } else {
        for (int64_t at = item; at < stop; ++at) write(at);
      }
      item = stop;
    }
  }
};

template <class T>
struct WriteRange {
  T* ranges;
  const T *starts, *lengths;
  DOPPIO_HD void operator()(int64_t i) const { ranges[2 * i] = starts[i], ranges[2 * i + 1] = lengths[i]; }
};

struct CountId {
  static constexpr bool kShared = true;
  int64_t* counts;
  IndexList ids;
  int64_t segments;
  Fault* fault;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t i) const {
    if (fault->check_index(ids[i], segments)) team.once([&] { Team::add_shared(counts[ids[i]], int64_t{1}); });
  }
};

struct CheckAscent {
  IndexList ids;
  bool allow_gaps;
  Fault* fault;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t before = i > 0 ? ids[i - 1] : -1;
    if (i > 0 && ids[i] < before) fault->report(Fault::Unsorted, ids[i], before);
    if (!allow_gaps && ids[i] > 0 && ids[i] - 1 > before) fault->report(Fault::MissingSegment, before + 1);
  }
};

#ifndef __CUDACC__

template <bool Places>
struct LengthsToItems {
  static constexpr auto doc =
      Places ? "The int32 position of each item in its segment." : "The int32 segment of each item.";

  static void describe(Schema& s) { s.not_inferable().takes(Indices{}).input("lengths").output("Y").view(); }
  static void run(Context& ctx, const Tensor& lengths, Tensor& y) {
    const Segments segments = segments_of(ctx, lengths);
    number_items(ctx, y = fresh(ctx, {DType::Int32, {segments.items}}), segments, {nullptr, Places ? 0 : 1, Places});
  }
};

struct LengthsToOffsets {
  static constexpr auto doc = "Where each segment starts.";
  bool with_end = false;

  void describe(Schema& s) {
    s.takes(Indices{}).input("lengths").output("offsets").attribute("include_last_offset", with_end,
                                                                    "and where the last ends");
  }
  TensorType infer(const Tensor& lengths) const { return {lengths.dtype(), {lengths.count() + (with_end ? 1 : 0)}}; }
  static void run(Context& ctx, const Tensor& lengths, Tensor& y) { exclusive_sum(ctx, y, lengths); }
};

struct LengthsToRanges {
  static constexpr auto doc = "The start and the length of each segment.";

  static void describe(Schema& s) { s.takes(Indices{}).input("lengths").output("ranges"); }
  static TensorType infer(const Tensor& lengths) { return {lengths.dtype(), {lengths.count(), 2}}; }
  static void run(Context& ctx, const Tensor& lengths, Tensor& y) {
    const View starts = ctx.scratch({lengths.count()}, y.dtype());
    exclusive_sum(ctx, starts, lengths);
    dispatch(Indices{}, y.dtype(), [&]<class T>() {
      each(ctx, lengths.count(), WriteRange<T>{y.raw<T>(), starts.raw<T>(), lengths.raw<T>()});
    });
  }
};

struct SegmentIdsToLengths {
  static constexpr auto doc =
      "The length of each segment, from ascending ids. There are as many as `like` has rows, or else just enough.";

  static void describe(Schema& s) {
    s.not_inferable()
        .takes(Indices{})
        .input("ids")
        .input("like")
        .optional()
        .shape_only()
        .of(AllTypes{})
        .output("lengths")
        .view();
  }
  static void run(Context& ctx, const Tensor& ids, const Tensor* like, Tensor& y) {
    const View counts = lengths_of_sorted(ctx, ids.reshape({ids.count()}),
                                          like != nullptr ? std::optional(like->size(0)) : std::nullopt, true);
    ctx.copy(y = fresh(ctx, {DType::Int32, counts.shape()}), counts);
  }
};

#endif

}  // namespace lengths

using namespace lengths;

#ifdef __CUDACC__
template void compile<CheckLengths, Over<LocateItem, Indices>, Over<WriteRange, Indices>, CountId, CheckAscent>();
#else
Segments segments_of(Context& ctx, const View& lengths, std::optional<int64_t> items) {
  require(lengths.rank() == 1, "the lengths must be a vector");
  require(lengths.count() > 0 || items.value_or(0) == 0, "there are {} items, but no lengths", items.value_or(0));
  Segments segments{offsets_of(ctx, lengths), items.value_or(-1)};
  const int64_t most = items.value_or(INT64_MAX / std::max<int64_t>(lengths.count(), 1));
  each(ctx, lengths.count(), CheckLengths{IndexList(lengths), segments.offsets(), segments.items, most, ctx.fault()});
  if (items) return segments;
  segments.items = last_of(segments.starts);
  ctx.fault()->raise();
  return segments;
}

void number_items(Context& ctx, const View& numbers, const Segments& segments, const Numbering& numbering) {
  const int64_t run = ctx.target().device.is_cpu() ? 1024 : std::clamp<int64_t>(segments.items >> 18, 1, 8);
  dispatch(Indices{}, numbers.dtype(), [&]<class T>() {
    each(ctx, ceil_div(segments.items, run),
         LocateItem<T>{numbers.raw<T>(), segments.offsets(), numbering, segments.items, run}, run);
  });
}

View ids_of(Context& ctx, const Segments& segments) {
  const View ids = ctx.scratch({segments.items}, DType::Int64);
  number_items(ctx, ids, segments, {nullptr, 1, false});
  return ids;
}

View count_ids(Context& ctx, const View& ids, int64_t segments) {
  const View counts = ctx.scratch({segments}, DType::Int64);
  ctx.fill(counts, 0);
  each_row(ctx, ids.count(), 1, CountId{counts.raw<int64_t>(), IndexList(ids), segments, ctx.fault()});
  return counts;
}

View lengths_of_sorted(Context& ctx, const Tensor& ids, std::optional<int64_t> segments, bool allow_gaps) {
  each(ctx, ids.count(), CheckAscent{IndexList(ids), allow_gaps, ctx.fault()});
  if (!segments) {
    segments = ids.count() > 0 ? std::max<int64_t>(checked_add(last_of(ids), 1), 0) : 0;
    ctx.fault()->raise();
  }
  return count_ids(ctx, ids, *segments);
}

int64_t largest_of(Context& ctx, const View& integers, int64_t least) {
  if (integers.count() == 0) return least;
  const Tensor largest = ctx.scratch({1}, integers.dtype());
  extreme_to(ctx, largest, integers, {}, true);
  return std::max(last_of(largest), least);
}

void pick_rows(Context& ctx, const View& y, const View& data, const View& sources) {
  if (y.count() == 0 || data.count() == 0) return;
  const int64_t width = y.count() / sources.count();
  ctx.launch(GatherKernel{as_shape(y, {1, sources.count(), width}), as_shape(data, {1, data.count() / width, width}),
                          as_shape(sources, {1, sources.count()}), false, nullptr});
}

void register_lengths(Registry& registry) {
  registry.add<LengthsToItems<true> >("LengthsRangeFill");
  registry.add<LengthsToItems<false> >("LengthsToSegmentIds");
  registry.add<LengthsToOffsets>("LengthsToOffsets");
  registry.add<LengthsToRanges>("LengthsToRanges");
  registry.add<SegmentIdsToLengths>("SegmentIdsToLengths");
}
#endif

}  // namespace doppio::ops
