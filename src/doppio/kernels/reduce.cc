#include "doppio/kernels/reduce.h"

#include "doppio/base/integers.h"
#include "doppio/device/memory.h"
#include "doppio/device/scratch.h"
#include "doppio/kernels/copy.h"

namespace doppio::kernels {
namespace {

constexpr int64_t kTermsPerLevel = 64;
constexpr int64_t kFewestTerms = 16;
constexpr int64_t kShortestRow = 32;
constexpr int64_t kEnoughOutputs = 1 << 18;

/// How many partial sums each output has after the next level. They lie side by side, so a row that was too narrow
/// for vector loads becomes wide.
int64_t next_parts(int64_t outputs, int64_t terms, int64_t inner) {
  const bool wide_and_busy = inner >= kShortestRow && outputs >= kEnoughOutputs;
  if (terms <= (wide_and_busy ? kTermsPerLevel * kFewestTerms : kTermsPerLevel / 2)) return 1;
  const int64_t to_widen = std::min(terms / kFewestTerms, ceil_div(kShortestRow, inner));
  const int64_t parts = std::max(ceil_div(terms, kTermsPerLevel), to_widen);
  return inner % 4 == 0 || parts == 1 ? parts : round_up(parts, 4);
}

}  // namespace

void sum_middle(Stream stream, const View& out, const View& in) {
  if (out.count() == 0) return;
  if (in.count() == 0) return fill(stream, out, 0);
  const int64_t outer = in.size(0);
  const int64_t inner = in.size(2);
  const View rows(in.raw(), in.dtype(), {outer, in.size(1) * inner});
  const auto fold_into = [&](const View& sums) { launch(stream, [sums, rows](auto on) { fold(on, sums, rows); }); };
  const int64_t parts = next_parts(out.count(), in.size(1), inner);
  if (parts == 1) return fold_into(View(out.raw(), out.dtype(), {outer, inner}));

  const DType wide = item_size(in.dtype()) == 2 ? DType::Float32 : in.dtype();
  const Scratch partial(stream, out.count() * parts * item_size(wide));
  fold_into(View(partial.data(), wide, {outer, parts * inner}));
  sum_middle(stream, out, View(partial.data(), wide, {outer, parts, inner}));
}

}  // namespace doppio::kernels
