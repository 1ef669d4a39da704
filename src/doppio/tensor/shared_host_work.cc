#include "doppio/tensor/shared_host_work.h"

#include "doppio/base/fork_safe_mutex.h"

namespace doppio {
namespace {

struct Work {
  const std::byte* begin;
  const std::byte* end;
  Access access;
  Event event;
};

struct Pending {
  std::atomic<bool> any = false;
  ForkSafeMutex mutex;
  std::vector<Work> works;
};

Pending& pending() {
  static auto* const instance = new Pending;
  return *instance;
}

}  // namespace

void note_shared_host_work(const Storage& storage, Access access, Event event) {
  const std::scoped_lock lock(pending().mutex);
  // A loop of copies leaves one entry.
  std::erase_if(pending().works, [&](const Work& work) {
    return work.begin == storage.data() && work.end == work.begin + storage.bytes() && work.access == access &&
           work.event.precedes(event);
  });
  pending().works.push_back({storage.data(), storage.data() + storage.bytes(), access, event});
  pending().any = true;
}

void order_after_shared_host_work(const Storage& storage, Access access, Stream stream) {
  Pending& all = pending();
  if (!all.any.load(std::memory_order_acquire)) return;
  Events conflicts;
  std::unique_lock lock(all.mutex);
  std::erase_if(all.works, [](const Work& work) { return work.event.known_done(); });
  for (const Work& work : all.works) {
    const bool overlaps = work.begin < storage.data() + storage.bytes() && storage.data() < work.end;
    if (overlaps && (access == Access::Write || work.access == Access::Write)) conflicts.add(work.event);
  }
  all.any = !all.works.empty();
  lock.unlock();
  for (const Event event : conflicts) stream.wait(event);
}

}  // namespace doppio
