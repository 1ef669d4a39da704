#include "doppio/ops/sequence/padding.kernel.h"

#include "doppio/kernels/primitives.h"
#include "doppio/ops/words.kernel.h"

namespace doppio::ops {

using namespace kernels;

namespace {

/// Segment s is rows [offsets[s], offsets[s + 1]).
struct Bounds {
  explicit Bounds(const PaddedSegments& from)
      : offsets(from.offsets.raw<int64_t>()),
        rows(from.rows),
        before(from.before),
        after(from.after),
        shortest(from.is_padded ? before + after : 0) {}

  DOPPIO_HD bool is_valid(int64_t s) const {
    return offsets[s] >= 0 && offsets[s] <= rows && offsets[s + 1] <= rows && offsets[s + 1] >= offsets[s] + shortest;
  }

  const int64_t* offsets;
  int64_t rows, before, after, shortest;
};

struct CheckLength {
  Bounds bounds;
  IndexList lengths;
  int64_t segments;
  Fault* fault;

  DOPPIO_HD void operator()(int64_t s) const {
    if (lengths[s] < 0 || lengths[s] > bounds.rows) return fault->report(Fault::Length, lengths[s], bounds.rows);
    if (lengths[s] < bounds.shortest) fault->report(Fault::ShorterThanPadding, lengths[s], bounds.shortest);
    if (s == 0 && bounds.offsets[segments] != bounds.rows)
      fault->report(Fault::LengthsTotal, bounds.offsets[segments], bounds.rows);
  }
};

/// A long segment is shared among `parts` teams.
template <class T>
struct RepadSegment {
  T* y;
  const T *x, *start_pad, *end_pad;
  Bounds bounds;
  bool removes;
  int64_t width, parts, y_rows;

  template <class Team>
  DOPPIO_HD void pad(Team team, T* to, const T* row, int64_t rows) const {
    for (int64_t r = 0; r < rows; ++r)
      team.each(width, [&](int64_t i) { to[r * width + i] = row != nullptr ? row[i] : T{}; });
  }

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t task) const {
    const int64_t s = parts == 1 ? task : task / parts;
    const int64_t part = task - s * parts;
    if (!bounds.is_valid(s)) return;
    const int64_t padding = bounds.before + bounds.after;
    const int64_t rows = bounds.offsets[s + 1] - bounds.offsets[s] - (removes ? padding : 0);
    const int64_t from = bounds.offsets[s] + (removes ? bounds.before : 0);
    const int64_t to = removes ? bounds.offsets[s] - s * padding : bounds.offsets[s] + s * padding + bounds.before;
    if (to < 0 || to + rows > y_rows) return;  // another segment's length is wrong

    const int64_t words = rows * width;
    const int64_t share = parts == 1 ? words : round_up(ceil_div(words, parts), 32);
    const int64_t first = part * share < words ? part * share : words;
    if (!removes && part == 0) pad(team, y + (to - bounds.before) * width, start_pad, bounds.before);
    team.copy(y + to * width + first, x + from * width + first, share < words - first ? share : words - first);
    if (!removes && part == parts - 1) pad(team, y + (to + rows) * width, end_pad, bounds.after);
  }
};

/// One row of the output. Its segment is searched for, which long rows pay for, and all threads get equal work.
template <class T>
struct RepadRow {
  RepadSegment<T> of;
  int64_t segments;

  DOPPIO_HD RowMove<T> operator()(int64_t row) const {
    const Bounds& bounds = of.bounds;
    const int64_t growth = (bounds.before + bounds.after) * (of.removes ? -1 : 1);
    int64_t s = 0;  // the last segment that starts at or before the row
    for (int64_t left = segments; left > 1; left -= left / 2) {
      if (const int64_t middle = s + left / 2; bounds.offsets[middle] <= row - middle * growth) s = middle;
    }
    T* to = of.y + row * of.width;
    if (!bounds.is_valid(s)) return {to, of.x, 0, 0};
    const int64_t from = row - s * growth + (of.removes ? bounds.before : -bounds.before);
    if (from >= bounds.offsets[s] && from < bounds.offsets[s + 1]) return {to, of.x + from * of.width, 0, of.width};
    const T* pad = from < bounds.offsets[s] ? of.start_pad : of.end_pad;
    return {to, pad, 0, pad != nullptr ? of.width : 0};
  }
};

template <class T>
struct PaddingRow {
  T* y;
  const T* x;
  Bounds bounds;
  int64_t width, first, count;

  DOPPIO_HD RowMove<T> operator()(int64_t row) const {
    const int64_t s = row / count;
    const int64_t k = first + row - s * count;
    if (!bounds.is_valid(s)) return {y + row * width, x, 0, 0};
    const int64_t from = k < bounds.before ? bounds.offsets[s] + k : bounds.offsets[s + 1] - bounds.shortest + k;
    return {y + row * width, x + from * width, 0, width};
  }
};

struct Offset {
  int64_t amount;
  template <class T>
  DOPPIO_HD T operator()(T length) const {
    return Plus{}(length, static_cast<T>(amount));
  }
};

}  // namespace

template <class B>
void PaddedSegments::operator()(B on) const {
  exclusive_sum(on, offsets, lengths);
  for_each(on, lengths.count(), CheckLength{Bounds(*this), IndexList(lengths), lengths.count(), fault});
}
template void PaddedSegments::operator()(Backend) const;

template <class B>
void RepadKernel::operator()(B on) const {
  constexpr int64_t kWordsPerTeam = 1024;
  constexpr int64_t kWordsPerMember = 8;
  constexpr int64_t kLongRow = 128;
  dispatch_rows<B>({&y, &x, &start_pad, &end_pad}, {y.size(1)}, [&]<class T>(const auto& words) {
    const int64_t count = segments.lengths.count();
    const int64_t average = words(y.count()) / count;
    const int64_t parts = average / kWordsPerTeam + 1;
    const RepadSegment<T> repad{y.raw<T>(),       x.raw<T>(),         start_pad.raw<T>(), end_pad.raw<T>(),
                                Bounds(segments), segments.is_padded, words(y.size(1)),   parts,
                                y.size(0)};
    if (repad.width >= kLongRow) return move_rows<T>(on, y.size(0), repad.width, RepadRow<T>{repad, count});
    for_each_row(on, count * parts, average / parts / kWordsPerMember + 1, repad);
  });
}
template void RepadKernel::operator()(Backend) const;

template <class B>
void GatherPadsKernel::operator()(B on) const {
  dispatch_rows<B>({&y, &x}, {x.size(1)}, [&]<class T>(const auto& words) {
    const int64_t width = words(x.size(1));
    move_rows<T>(on, segments.lengths.count() * count, width,
                 PaddingRow<T>{y.raw<T>(), x.raw<T>(), Bounds(segments), width, first, count});
  });
}
template void GatherPadsKernel::operator()(Backend) const;

template <class B>
void AddToLengths::operator()(B on) const {
  dispatch(Indices{}, y.dtype(), [&]<class T>() { map<T, T>(on, Offset{amount}, y, lengths); });
}
template void AddToLengths::operator()(Backend) const;

}  // namespace doppio::ops
