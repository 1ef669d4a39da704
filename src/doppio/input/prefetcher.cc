#include "doppio/input/prefetcher.h"

#include <unistd.h>

#include <cstring>
#include <deque>
#include <list>
#include <thread>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/base/interrupt.h"
#include "doppio/base/parallel.h"
#include "doppio/tensor/copy.h"

namespace doppio::input {

class Prefetcher::Pipeline {
 public:
  Pipeline(std::shared_ptr<formats::Reader> reader, Decode decode, const Options& options)
      : reader_(std::move(reader)), decode_(std::move(decode)), options_(options) {}

  ~Pipeline() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    more_work_.notify_all();
    threads_.clear();
    for (const Job& job : jobs_) reader_->hand_back(job.serial);
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  const formats::Reader& reader() const { return *reader_; }

  Batch next() {
    std::unique_lock lock(mutex_);
    std::set<int64_t> bad_in_a_row;
    top_up(options_.batch + options_.ahead);
    auto job = jobs_.begin();
    for (int64_t good = 0; good < options_.batch && job != jobs_.end();) {
      wait_for(lock, job, options_.batch - good);
      if (!job->failure) {
        ++good, ++job;
        bad_in_a_row.clear();
        continue;
      }
      // A record that could not even be read stays, since the reader is still before it.
      if (job->position < 0) retry_after_failing(*job);
      top_up(std::ssize(jobs_) + 1);
      const Job bad = std::move(*job);
      job = jobs_.erase(job);
      reader_->release(bad.serial);
      note_or_throw(bad, bad_in_a_row.insert(bad.position).second);
    }
    Batch batch{{}, std::exchange(skipped_, {})};
    for (; jobs_.begin() != job; jobs_.pop_front()) {
      batch.items.push_back(std::move(jobs_.front().item));
      reader_->release(jobs_.front().serial);
    }
    top_up(options_.ahead > 0 ? options_.batch + options_.ahead : 0);
    return batch;
  }

 private:
  struct Job {
    int64_t serial;
    int64_t position = -1;
    bool done = false;
    std::vector<Tensor> item;
    std::exception_ptr failure;
  };

  void top_up(int64_t count) {
    while (std::ssize(jobs_) < count) {
      const std::optional<int64_t> serial = reader_->reserve();
      if (!serial) break;
      waiting_.push_back(&jobs_.emplace_back(Job{*serial}));
    }
    while (std::ssize(threads_) < std::min(options_.threads, std::ssize(jobs_)))
      threads_.emplace_back([this] { serve(); });
    more_work_.notify_all();
  }

  /// Sleeps until `count` jobs are done or one has failed, so that small records do not each cost a wake-up.
  void wait_for(std::unique_lock<std::mutex>& lock, std::list<Job>::iterator job, int64_t count) {
    if (job->done) return;
    auto last = job;
    while (--count > 0 && std::next(last) != jobs_.end()) ++last;
    awaited_ = last->done ? &*job : &*last;
    wait_interruptibly(finished_, lock, [&] { return awaited_->done || (job->done && job->failure); });
    awaited_ = &*job;
    wait_interruptibly(finished_, lock, [&] { return job->done; });
  }

  [[noreturn]] void retry_after_failing(Job& job) {
    job.done = false;
    waiting_.push_front(&job);
    std::rethrow_exception(std::exchange(job.failure, {}));
  }

  void note_or_throw(const Job& bad, bool is_new) {
    try {
      std::rethrow_exception(bad.failure);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      if (!options_.skip_bad) throw;
      require(is_new, "no record can be used; {}", error.what());
      skipped_.emplace_back(error.what());
    }
  }

  void run(Job& job) const {
    const formats::Record& record = reader_->read(job.serial);
    job.position = record.position;
    try {
      job.item = decode_(record, job.serial);
    } catch (const std::exception&) {
      rethrow_at(text("record \"{}\" of {}", record.key, reader_->source().name));
    }
  }

  void serve() {
    const CancelScope cancellable(stopping_);
    const SerialScope serial;
    std::unique_lock lock(mutex_);
    for (;;) {
      more_work_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
      if (stopping_) return;
      Job& job = *waiting_.front();
      waiting_.pop_front();
      lock.unlock();
      try {
        run(job);
      } catch (...) {
        job.failure = std::current_exception();
      }
      lock.lock();
      job.done = true;
      if (&job == awaited_ || job.failure) finished_.notify_one();
    }
  }

  std::shared_ptr<formats::Reader> reader_;
  Decode decode_;
  Options options_;
  std::mutex mutex_;
  std::condition_variable more_work_;
  std::condition_variable finished_;
  std::atomic<bool> stopping_ = false;
  std::list<Job> jobs_;
  std::deque<Job*> waiting_;
  const Job* awaited_ = nullptr;
  std::vector<std::string> skipped_;
  std::vector<std::jthread> threads_;
};

Prefetcher::Prefetcher(std::shared_ptr<formats::Reader> reader, Decode decode, const Options& options)
    : pipeline_(std::make_unique<Pipeline>(std::move(reader), std::move(decode), options)), process_(getpid()) {}

Prefetcher::~Prefetcher() {
  // A forked child has no threads to join, and may have inherited their locks.
  if (process_ != getpid()) std::ignore = pipeline_.release();
}

bool Prefetcher::reads(const formats::Reader& reader) const { return &pipeline_->reader() == &reader; }

Prefetcher::Batch Prefetcher::next() {
  require(process_ == getpid(), "it started reading before this process was forked; create it and its reader again");
  return pipeline_->next();
}

Tensor stack(std::span<const std::vector<Tensor>> items, size_t position, Device device) {
  const Tensor& first = items[0][position];
  for (const std::vector<Tensor>& item : items) {
    require(item[position].same_type_as(first), "tensor {} is {} in one record of a batch, and {} in another", position,
            first, item[position]);
  }
  const bool is_text = first.dtype() == DType::String;
  const bool crosses = device.is_gpu() && !is_text;
  const Tensor joined = Tensor::empty(Dims{std::ssize(items)} + first.shape(), first.dtype(), {},
                                      crosses ? Memory::Pinned : Memory::Ordinary);
  joined.storage().begin(Access::Write, Stream());
  for (size_t i = 0; i < items.size() && first.count() > 0; ++i) {
    std::byte* const row = joined.raw() + i * first.bytes();
    const Tensor& from = items[i][position];
    is_text ? void(std::copy_n(from.raw<std::string>(), first.count(), reinterpret_cast<std::string*>(row)))
            : void(std::memcpy(row, from.raw(), first.bytes()));
  }
  return crosses ? joined.to(device, {}, CopyMode::NonBlocking) : joined;
}

}  // namespace doppio::input
