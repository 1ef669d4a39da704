#include "doppio/cluster/collectives.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "doppio/base/check.h"
#include "doppio/base/parallel.h"
#include "doppio/tensor/copy.h"

namespace doppio::cluster {
namespace {

/// Downloads have a stream of their own, so that they overlap the kernels that follow.
Stream download_stream(Device gpu) {
  thread_local std::map<int, Stream> streams;
  if (!streams.contains(gpu.index)) streams[gpu.index] = Stream::create(gpu);
  return streams[gpu.index];
}

void start_download(const Tensor& host, const Tensor& tensor) {
  const Stream stream = download_stream(tensor.device());
  stream.wait(Stream::current(tensor.device()).mark());
  const StreamScope scope(stream);
  copy(host, tensor, CopyMode::NonBlocking);
  stream.record();  // or a wait for this copy would also wait for those of later buckets
}

/// Copies of tensors, side by side in one host buffer per dtype.
class Bucket {
 public:
  Bucket(std::span<const Tensor> tensors, DType (*wire_dtype)(DType)) {
    std::map<DType, int64_t> counts;
    for (const Tensor& tensor : tensors) {
      counts[wire_dtype(tensor.dtype())] += tensor.count();
      if (tensor.device().is_gpu()) memory_ = Memory::Pinned;
    }
    for (auto& [dtype, count] : counts) buffers_[dtype] = Tensor::empty({std::exchange(count, 0)}, dtype, {}, memory_);
    for (const Tensor& tensor : tensors) {
      const DType dtype = wire_dtype(tensor.dtype());
      const Tensor& part =
          parts_->emplace_back(buffers_[dtype].slice(0, counts[dtype], tensor.count()).reshape(tensor.shape()));
      counts[dtype] += tensor.count();
      tensor.device().is_gpu() ? start_download(part, tensor) : void(copy(part, tensor));
    }
  }

  Memory memory() const { return memory_; }
  const std::shared_ptr<std::vector<Tensor>>& parts() const { return parts_; }

  /// Waits for the downloads first.
  void for_each_buffer(FunctionRef<void(const Tensor&)> use) const {
    for (const auto& [dtype, buffer] : buffers_) {
      buffer.storage().begin(Access::Write, Stream());
      use(buffer);
    }
  }

 private:
  Memory memory_ = Memory::Ordinary;
  std::map<DType, Tensor> buffers_;
  std::shared_ptr<std::vector<Tensor>> parts_ = std::make_shared<std::vector<Tensor>>();
};

DType unchanged(DType dtype) {
  if (!DTypeSet(PlainTypes{}).contains(dtype)) fail_dtype(dtype, PlainTypes{});
  return dtype;
}

DType summable(DType dtype) {
  if (!DTypeSet(Numbers{}).contains(dtype)) fail_dtype(dtype, Numbers{});
  return item_size(dtype) == 2 ? DType::Float32 : dtype;
}

std::string types_of(std::span<const Tensor> tensors) {
  return joined(std::vector<View>(tensors.begin(), tensors.end()));
}

}  // namespace

Collective start_sum(World& world, std::span<const Tensor> tensors) {
  const Bucket bucket(tensors, summable);
  const auto work = [bucket](Communicator& ranks, std::span<const int64_t>) {
    bucket.for_each_buffer([&](const Tensor& buffer) { ranks.sum(buffer); });
  };
  return {world.start("Allreduce of " + types_of(tensors), work), bucket.parts()};
}

Collective start_broadcast(World& world, std::span<const Tensor> tensors, int64_t root) {
  const Bucket bucket(tensors, unchanged);
  const auto work = [bucket, root](Communicator& ranks, std::span<const int64_t>) {
    require(root >= 0 && root < ranks.size(), "the root is {}, but there are {} rank(s)", root, ranks.size());
    bucket.for_each_buffer([&](const Tensor& buffer) { ranks.broadcast(buffer, static_cast<int>(root)); });
  };
  return {world.start(text("Broadcast from rank {} of {}", root, types_of(tensors)), work), bucket.parts()};
}

Collective start_gather(World& world, const Tensor& tensor, bool ragged) {
  require(tensor.rank() > 0, "a scalar has no rows to gather");
  const Bucket bucket({&tensor, 1}, unchanged);
  const auto results = std::make_shared<std::vector<Tensor>>();
  const auto work = [bucket, results](Communicator& ranks, std::span<const int64_t> rows) {
    const SerialScope serial;
    const Tensor& mine = bucket.parts()->front();
    const Dims shape = mine.shape().with(0, std::reduce(rows.begin(), rows.end()));
    const Tensor& whole = results->emplace_back(Tensor::empty(shape, mine.dtype(), {}, bucket.memory()));
    whole.storage().begin(Access::Write, Stream());
    int64_t first = 0;
    for (int rank = 0; rank < ranks.size(); first += rows[rank++]) {
      const Tensor part = whole.slice(0, first, rows[rank]);
      if (rank == ranks.rank()) copy(part, mine);
      ranks.broadcast(part, rank);
    }
  };
  const std::string call = ragged ? text("AllgatherRows of rows of {}{}", tensor.dtype(), tensor.shape().from(1))
                                  : text("Allgather of {}", tensor);
  return {world.start(call, work, tensor.size(0)), results};
}

}  // namespace doppio::cluster
