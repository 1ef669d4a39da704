#include "doppio/base/fork_safe_mutex.h"

#include <pthread.h>

#include <vector>

namespace doppio {
namespace {

struct Mutexes {
  std::mutex guard;
  std::vector<std::mutex*> all;
};

Mutexes& mutexes();

void lock_all() {
  mutexes().guard.lock();
  for (std::mutex* mutex : mutexes().all) mutex->lock();
}

void unlock_all() {
  for (std::mutex* mutex : mutexes().all) mutex->unlock();
  mutexes().guard.unlock();
}

Mutexes& mutexes() {
  static Mutexes* const instance = (pthread_atfork(lock_all, unlock_all, unlock_all), new Mutexes);
  return *instance;
}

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
