#include "doppio/input/queue.h"
#include "doppio/op/registry.h"
#include "doppio/tensor/copy.h"

namespace doppio::ops {
namespace {

using input::BlobsQueue;
using Record = BlobsQueue::Record;

/// It outlives its blob, which another thread may replace during a wait.
std::shared_ptr<BlobsQueue> queue_of(const Context& ctx, size_t width) {
  auto queue = ctx.input_blob(0).share<BlobsQueue>();
  require(queue->width() == width, "the queue's records have {} blobs, not {}", queue->width(), width);
  return queue;
}

Tensor flag(bool value) { return Tensor::full({}, value, DType::Bool); }

struct CreateBlobsQueue {
  static constexpr auto doc = "An empty queue of records. Tensors stay on their devices in it, and are not copied.";
  int64_t capacity = 1;
  int64_t width = 1;
  bool unique = false;
  std::vector<std::string> names;

  void describe(Schema& s) {
    s.not_inferable().output("queue").object();
    s.attribute("capacity", capacity, "the records that it can hold").at_least(1);
    s.attribute("num_blobs", width, "the blobs of a record").at_least(1);
    s.attribute("enforce_unique_name", unique, "fail if the blob holds a queue already");
    s.attribute("field_names", names, "not needed");
    require(names.empty() || std::ssize(names) == width, "there are {} field names for {} blobs", names.size(), width);
  }
  void run(Context& ctx) const {
    require(!unique || !ctx.output_blob(0).holds<BlobsQueue>(), "the queue exists already");
    ctx.output_blob(0).emplace<BlobsQueue>(capacity, width);
  }
};

struct CloseBlobsQueue {
  static constexpr auto doc = "Closes a queue. What it holds can still be dequeued, and nothing waits for it any more.";

  static void describe(Schema& s) { s.effect().input("queue").object(); }
  static void run(Context& ctx) { ctx.input_blob(0).get<BlobsQueue>().close(); }
};

template <bool Safe>
struct Enqueue {
  static constexpr auto doc =
      Safe ? "EnqueueBlobs with a last output, which is true, instead of an error, if the queue is closed."
           : "Adds a record to a queue, once there is room. The outputs are the blobs again.";
  size_t width = 0;

  void describe(Schema& s) {
    width = std::max<size_t>(s.input_count(), 1) - 1;
    s.effect().not_inferable().input("queue").object().input("blobs").repeated().object();
    s.output(Safe ? "blobs_then_closed" : "blobs").object();
    s.documenting() ? s.repeated() : s.repeated(width + (Safe ? 1 : 0));
  }
  void run(Context& ctx) const {
    const auto queue = queue_of(ctx, width);
    Record record;
    for (size_t i = 0; i < width; ++i) {
      const Blob& blob = ctx.input_blob(i + 1);
      require(!blob.empty(), "input {} holds nothing", i + 1);
      // Its owner could change it while it is queued.
      const bool exposed = blob.holds_tensor() && blob.stored_tensor().storage().is_exposed();
      record.push_back(exposed ? Blob(blob.tensor().clone()) : blob);
    }
    bool added = false;
    ctx.wait([&] { added = queue->push(record); });
    require(added || Safe, "the queue is closed");
    for (size_t i = 0; i < width; ++i) {
      if (&ctx.output_blob(i) != &ctx.input_blob(i + 1)) ctx.output_blob(i) = record[i];
    }
    if (Safe) ctx.output_blob(width) = flag(!added);
  }
};

struct DequeueBlobs {
  static constexpr auto doc =
      "Takes a record from a queue, once there is one. It fails if the queue is closed and drained.";
  float timeout = 0;
  size_t width = 0;

  void describe(Schema& s) {
    s.effect().not_inferable().input("queue").object().output("blobs").repeated().object();
    s.attribute("timeout_secs", timeout, "fail after so long, if it is positive");
    width = std::max<size_t>(s.output_count(), 1);
  }
  void run(Context& ctx) const {
    constexpr float kForever = 1e9;
    const auto queue = queue_of(ctx, width);
    const Deadline deadline = timeout > 0 && timeout < kForever
                                  ? Deadline::clock::now() + std::chrono::duration_cast<Deadline::duration>(
                                                                 std::chrono::duration<float>(timeout))
                                  : Deadline::max();
    std::optional<Record> record;
    ctx.wait([&] { record = queue->pop(deadline); });
    if (!record) fail("the queue is closed, and drained");
    for (size_t i = 0; i < width; ++i) ctx.output_blob(i) = std::move((*record)[i]);
  }
};

Tensor join_rows(const std::vector<Record>& records, size_t position) {
  const Tensor& first = records[0][position].tensor();
  int64_t rows = 0;
  for (const Record& record : records) {
    const Tensor& part = record[position].stored_tensor();
    require(first.rank() > 0 && part.rank() > 0 && part.dtype() == first.dtype() &&
                part.shape().from(1) == first.shape().from(1),
            "blob {} is {} in one record and {} in another, which do not join on axis 0", position, first, part);
    rows += part.size(0);
  }
  Tensor whole = Tensor::empty(first.shape().with(0, rows), first.dtype(), first.device());
  rows = 0;
  for (const Record& record : records) {
    const Tensor& part = record[position].stored_tensor();
    copy(whole.slice(0, std::exchange(rows, rows + part.size(0)), part.size(0)), part);
  }
  return whole;
}

struct SafeDequeueBlobs {
  static constexpr auto doc =
      "Takes records from a queue, and joins their blobs on axis 0. The last output is true, and the others are left "
      "alone, if the queue was closed and drained.";
  int64_t count = 1;
  size_t width = 0;

  void describe(Schema& s) {
    s.effect()
        .not_inferable()
        .input("queue")
        .object()
        .output("blobs")
        .object()
        .output("more_then_ended")
        .repeated()
        .object();
    s.attribute("num_records", count, "how many; fewer if the queue is closed meanwhile").at_least(1);
    width = std::max<size_t>(s.output_count(), 2) - 1;
  }
  Record take(BlobsQueue& queue) const {
    std::vector<Record> records;
    try {
      while (std::ssize(records) < count) {
        std::optional<Record> record = queue.pop();
        if (!record) break;
        records.push_back(std::move(*record));
      }
      if (records.size() <= 1) return records.empty() ? Record() : std::move(records[0]);
      Record joined;
      for (size_t i = 0; i < width; ++i) joined.emplace_back(join_rows(records, i));
      return joined;
    } catch (...) {
      queue.put_back(std::move(records));
      throw;
    }
  }
  void run(Context& ctx) const {
    const auto queue = queue_of(ctx, width);
    Record record;
    ctx.wait([&] { record = take(*queue); });
    for (size_t i = 0; i < record.size(); ++i) ctx.output_blob(i) = std::move(record[i]);
    ctx.output_blob(width) = flag(record.empty());
  }
};

}  // namespace

void register_queues(Registry& registry) {
  registry.add<CreateBlobsQueue>("CreateBlobsQueue");
  registry.add<CloseBlobsQueue>("CloseBlobsQueue");
  registry.add<Enqueue<false>>("EnqueueBlobs");
  registry.add<Enqueue<true>>("SafeEnqueueBlobs");
  registry.add<DequeueBlobs>("DequeueBlobs");
  registry.add<SafeDequeueBlobs>("SafeDequeueBlobs");
}

}  // namespace doppio::ops
