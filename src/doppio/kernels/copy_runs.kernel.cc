#include "doppio/kernels/copy_runs.kernel.h"

#include "doppio/kernels/primitives.h"

namespace doppio::kernels {
namespace {

struct CopyRun {
  CopyRuns table;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t index) const {
    const CopyRuns::Run run = table.runs[index];
    const bool aligned =
        (reinterpret_cast<uintptr_t>(run.dst) | reinterpret_cast<uintptr_t>(run.src)) % sizeof(Word16) == 0;
    const int64_t words = aligned ? run.bytes / int64_t{sizeof(Word16)} : 0;
    const int64_t done = words * int64_t{sizeof(Word16)};
    team.each(words,
              [&](int64_t i) { reinterpret_cast<Word16*>(run.dst)[i] = reinterpret_cast<const Word16*>(run.src)[i]; });
    team.each(run.bytes - done, [&](int64_t i) { run.dst[done + i] = run.src[done + i]; });
  }
};

}  // namespace

template <class B>
void CopyRuns::operator()(B on) const {
  constexpr int64_t kTypicalWords = 1024;
  for_each_row(on, count, kTypicalWords, CopyRun{*this});
}
template void CopyRuns::operator()(Backend) const;

}  // namespace doppio::kernels
