#include "doppio/base/fork_safe_mutex.h"

#include <pthread.h>

#include <algorithm>
#include <span>
#include <thread>
#include <vector>

namespace doppio {
namespace {

struct Mutexes {
  std::mutex guard;
  std::vector<std::mutex*> all;
};

Mutexes& mutexes();

/// It waits for none while it holds another, which the thread that it waits for may need.
void lock_all() {
  for (auto& [guard, all] = mutexes();; std::this_thread::yield()) {
    guard.lock();
    const auto busy = std::ranges::find_if(all, [](std::mutex* mutex) { return !mutex->try_lock(); });
    if (busy == all.end()) return;
    for (std::mutex* mutex : std::span(all.begin(), busy)) mutex->unlock();
    guard.unlock();
  }
}

void unlock_all() {
  for (std::mutex* mutex : mutexes().all) mutex->unlock();
  mutexes().guard.unlock();
}

Mutexes& mutexes() {
  static Mutexes* const instance = (pthread_atfork(lock_all, unlock_all, unlock_all), new Mutexes);
  return *instance;
}

// The first handler to be registered is the last to run before a fork, so that the others may still take these locks.
[[gnu::constructor]] void register_first() { mutexes(); }

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  const std::scoped_lock lock(mutexes().guard);
  mutexes().all.push_back(this);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::scoped_lock lock(mutexes().guard);
  std::erase(mutexes().all, this);
}

}  // namespace doppio
