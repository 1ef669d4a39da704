#include "doppio/tensor/transfer.h"

#include "doppio/base/integers.h"
#include "doppio/device/scratch.h"
#include "doppio/kernels/copy.h"
#include "doppio/kernels/cpu/host_copy.h"
#include "doppio/tensor/copy.h"
#include "doppio/tensor/staging.h"
#include "doppio/tensor/stream_access.h"

namespace doppio {
namespace {

using kernels::Stores;

/// Below this size, staging costs less than waiting until the bus has read pinned memory, and it may use the cache.
constexpr int64_t kSmallUpload = 32 * kKiB;

/// The two ends of a transfer, turned so that the host's is walked forward through its memory.
/// The wire is their values, dense in that order, so any permuting is left to the GPU.
struct Ends {
  Ends(const View& host_end, const View& gpu_end) : host(host_end), gpu(gpu_end) {
    if (host.is_contiguous()) return;
    for (int i = 0; i < host.rank(); ++i) {
      const int64_t size = host.shape()[i];
      if (host.strides()[i] == 0) host = host.slice(i, 0, 1);  // broadcast values cross once
      if (host.strides()[i] >= 0) continue;
      host = host.slice(i, size - 1, size, -1);
      gpu = gpu.slice(i, size - 1, size, -1);
    }
    const Dims order = host.axis_order();
    host = host.permute(order);
    gpu = gpu.permute(order);
  }

  DType dtype() const { return wire_dtype(host.dtype(), gpu.dtype()); }
  View wire_at(std::byte* memory) const { return {memory, dtype(), host.shape()}; }
  int64_t bytes() const { return host.count() * item_size(dtype()); }
  bool is_wire(const View& end) const {
    return end.dtype() == dtype() && end.shape() == host.shape() && end.is_contiguous();
  }

  /// A scattered row costs a cache line however short it is.
  int64_t host_bytes() const {
    const auto [begin, end] = host.extent();
    return std::min<int64_t>(end - begin, host.count() * 64);
  }

  View host;
  View gpu;
};

bool is_pinned(const Tensor& host, Device gpu) {
  const Storage& storage = host.storage();
  return storage.is_foreign() ? gpu_driver().is_pinned(gpu.index, storage.data(), storage.bytes())
                              : storage.is_pinned();
}

/// Copies a chunk's part of a loop, in which operand `wire` stands for the whole wire at address zero.
void copy_chunk(kernels::Loop loop, int wire, DType to, DType from, Stores stores, std::byte* chunk, int64_t begin,
                int64_t end) {
  loop.data[wire] = chunk - begin;
  kernels::copy_range(loop, to, from, begin / loop.widths[wire], end / loop.widths[wire], stores);
}

Event upload(const Tensor& dst, const Tensor& src, CopyMode mode) {
  const Ends ends(src.View::expand(dst.shape()), dst);
  const Stream stream = Stream::current(dst.device());
  StreamAccess access(stream);
  access.writes(dst);
  std::optional<Scratch> scratch;
  if (!ends.is_wire(ends.gpu)) scratch.emplace(stream, ends.bytes());
  std::byte* const arrival = scratch ? scratch->data() : ends.gpu.raw();

  const bool blocking = mode == CopyMode::Blocking;
  const bool direct =
      ends.is_wire(ends.host) && (ends.bytes() >= kSmallUpload || !blocking) && is_pinned(src, dst.device());
  Event source_read;
  if (direct) {
    access.reads(src);
    stream.copy_bytes(arrival, ends.host.raw(), ends.bytes());
    if (blocking) source_read = scratch ? stream.record() : stream.mark();
  } else {
    src.storage().begin(Access::Read, Stream());
    const View wire = ends.wire_at(nullptr);
    const kernels::Loop loop({&wire, &ends.host});
    const Stores stores = ends.bytes() >= kSmallUpload ? Stores::Streaming : Stores::Cached;
    const auto fill = [&](std::byte* chunk, int64_t begin, int64_t end) {
      copy_chunk(loop, 0, wire.dtype(), src.dtype(), stores, chunk, begin, end);
    };
    upload_staged({stream, ends.bytes(), ends.host_bytes()}, fill, arrival);
  }
  if (scratch) kernels::copy(stream, ends.gpu, ends.wire_at(arrival));
  const Event done = access.finish();
  if (direct && blocking) (scratch ? source_read : done).wait();
  return done;
}

Event download(const Tensor& dst, const Tensor& src, CopyMode mode) {
  const Ends ends(dst, src.View::expand(dst.shape()));
  const Stream stream = Stream::current(src.device());
  StreamAccess access(stream);
  access.reads(src);

  // A pinned destination is filled without the host's help if that costs no more, or if the caller will not wait.
  const bool blocking = mode == CopyMode::Blocking;
  const bool direct =
      ends.host.is_contiguous() && (ends.is_wire(ends.host) || !blocking) && is_pinned(dst, src.device());
  const DType dtype = direct ? dst.dtype() : ends.dtype();
  const int64_t bytes = dst.count() * item_size(dtype);
  std::optional<Scratch> scratch;
  if (ends.gpu.dtype() != dtype || !ends.gpu.is_contiguous()) {
    scratch.emplace(stream, bytes);
    kernels::copy(stream, View(scratch->data(), dtype, ends.host.shape()), ends.gpu);
  }
  std::byte* const departure = scratch ? scratch->data() : ends.gpu.raw();

  if (direct) {
    access.writes(dst);
    stream.copy_bytes(ends.host.raw(), departure, bytes);
    const Event done = access.finish();
    if (blocking) done.wait();
    return done;
  }
  dst.storage().begin(Access::Write, Stream());
  const View wire = ends.wire_at(nullptr);
  const kernels::Loop loop({&ends.host, &wire});
  // Cached stores push the ring's lines out of each core, where the bus would be slow to overwrite them.
  const Stores stores = dst.bytes() > bytes ? kernels::stores_for(dst.bytes()) : Stores::Cached;
  download_staged({stream, bytes, ends.host_bytes()}, departure, [&](std::byte* chunk, int64_t begin, int64_t end) {
    copy_chunk(loop, 1, dst.dtype(), wire.dtype(), stores, chunk, begin, end);
  });
  access.abandon();
  return {};
}

Event between_gpus(const Tensor& dst, const Tensor& src) {
  const DType dtype = wire_dtype(src.dtype(), dst.dtype());
  const Tensor departure = src.is_dense() && src.dtype() == dtype ? src : src.to(dtype).contiguous();
  const bool direct = dst.dtype() == dtype && dst.shape() == src.shape() && dst.strides() == departure.strides();
  const Tensor arrival =
      direct ? dst : Tensor::empty_in_order(src.shape(), departure.axis_order(), dtype, dst.device());

  // The copy is on the destination's stream, but the source's may hold another library's work on either side of it.
  const Stream stream = Stream::current(dst.device());
  const Stream source_stream = Stream::current(src.device());
  stream.wait(source_stream.mark());
  StreamAccess access(stream);
  access.reads(departure);
  access.writes(arrival);
  stream.copy_bytes(arrival.raw(), departure.raw(), departure.bytes());
  const Event arrived = access.finish();
  if (src.storage().is_exposed()) source_stream.wait(arrived);
  return direct ? arrived : copy(dst, arrival);
}

}  // namespace

DType wire_dtype(DType host, DType gpu) { return item_size(gpu) < item_size(host) ? gpu : host; }

Event transfer(const Tensor& dst, const Tensor& src, CopyMode mode) {
  Stream::current((dst.device().is_gpu() ? dst : src).device()).require_running();
  if (src.device().is_cpu()) return upload(dst, src, mode);
  return dst.device().is_cpu() ? download(dst, src, mode) : between_gpus(dst, src);
}

}  // namespace doppio
