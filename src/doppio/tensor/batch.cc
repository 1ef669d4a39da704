#include "doppio/tensor/batch.h"

#include <algorithm>
#include <utility>

#include "doppio/base/integers.h"
#include "doppio/kernels/copy.h"
#include "doppio/kernels/copy_runs.kernel.h"
#include "doppio/kernels/cpu/host_copy.h"
#include "doppio/tensor/copy.h"
#include "doppio/tensor/segments.h"
#include "doppio/tensor/stream_access.h"

namespace doppio {
namespace {

constexpr int64_t kPackBytes = 8 * kMiB;

/// Small tensors that cross the bus as one block, each dense and in the dtype of its result.
class Pack {
 public:
  int64_t bytes() const { return segments_.bytes(); }

  void add(const Tensor& source, DType dtype, Tensor& result) {
    items_.push_back({&source, &result, dtype, bytes()});
    segments_.add(source.count() * item_size(dtype));
  }

  void send(Device device, CopyMode mode) {
    if (items_.size() == 1) {
      *items_[0].result = items_[0].source->to(device, items_[0].dtype, mode);
    } else if (!items_.empty()) {
      device.is_gpu() ? upload(device) : download(mode);
    }
    *this = {};
  }

 private:
  struct Item {
    const Tensor* source;
    Tensor* result;
    DType dtype;
    int64_t offset;

    View at(std::byte* block) const { return {block + offset, dtype, source->shape()}; }
  };

  void publish(const Tensor& block) const {
    for (const Item& item : items_) *item.result = Tensor(item.at(block.raw()), block.shared_storage());
  }

  void upload(Device device) const {
    const Tensor block = Tensor::empty({bytes()}, DType::UInt8, device);
    const Stream stream = Stream::current(device);
    StreamAccess access(stream);
    access.writes(block);
    for (const Item& item : items_) item.source->storage().begin(Access::Read, Stream());
    const auto fill = [&](std::byte* chunk, int64_t begin, int64_t end) {
      segments_.for_each_in(begin, end, [&](size_t i, int64_t first, int64_t last, int64_t) {
        const Item& item = items_[i];
        const View place = item.at(chunk - begin);
        const int64_t width = item_size(item.dtype);
        kernels::copy_range(kernels::Loop({&place, item.source}), item.dtype, item.source->dtype(), first / width,
                            last / width, kernels::Stores::Streaming);
      });
    };
    upload_staged({stream, bytes(), bytes()}, fill, block.raw());
    access.finish();
    publish(block);
  }

  void download(CopyMode mode) const {
    const Tensor block = Tensor::empty({bytes()}, DType::UInt8, items_[0].source->device());
    std::vector<Tensor> places;
    std::vector<Tensor> sources;
    for (const Item& item : items_) {
      places.emplace_back(item.at(block.raw()), block.shared_storage());
      sources.push_back(*item.source);
    }
    copy_into_fresh(places, sources);
    publish(block.to(Device::cpu(), {}, mode));
  }

  std::vector<Item> items_;
  Segments segments_;
};

}  // namespace

void copy_into_fresh(std::span<const Tensor> dsts, std::span<const Tensor> srcs) {
  if (dsts.empty()) return;
  const Stream stream = Stream::current(dsts[0].device());
  StreamAccess access(stream);
  kernels::CopyRuns runs;
  for (size_t i = 0; i < dsts.size(); ++i) {
    const Tensor& dst = dsts[i];
    const Tensor& src = srcs[i];
    if (src.device() != stream.device() || dst.device() != stream.device() || dst.dtype() != src.dtype() ||
        !dst.is_contiguous() || !src.is_contiguous()) {
      copy(dst, src);
      continue;
    }
    access.reads(src);
    access.writes(dst);
    runs.runs[runs.count++] = {dst.raw(), src.raw(), src.bytes()};
    if (runs.count == kernels::CopyRuns::kCapacity) kernels::launch(stream, std::exchange(runs, {}));
  }
  if (runs.count > 0) kernels::launch(stream, runs);
  access.finish();
}

std::vector<Tensor> to_device(std::span<const Tensor> tensors, std::span<const DType> dtypes, Device device,
                              CopyMode mode) {
  std::vector<Tensor> results(tensors.size());
  Pack pack;
  Device packed_from;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    const int64_t bytes = tensor.count() * item_size(dtypes[i]);
    const bool plain = tensor.dtype() != DType::String && dtypes[i] != DType::String;
    if (tensor.device().is_cpu() == device.is_cpu() || bytes == 0 || bytes > kLargestPacked || !plain) {
      results[i] = tensor.to(device, dtypes[i], mode);
      continue;
    }
    if (pack.bytes() + bytes > kPackBytes || tensor.device() != packed_from) pack.send(device, mode);
    packed_from = tensor.device();
    pack.add(tensor, dtypes[i], results[i]);
  }
  pack.send(device, mode);
  return results;
}

}  // namespace doppio
