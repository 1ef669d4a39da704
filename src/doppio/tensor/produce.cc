#include "doppio/tensor/produce.h"

#include "doppio/base/parallel.h"
#include "doppio/device/scratch.h"
#include "doppio/kernels/copy.h"
#include "doppio/tensor/segments.h"
#include "doppio/tensor/stream_access.h"
#include "doppio/tensor/transfer.h"

namespace doppio {
namespace {

constexpr int64_t kBufferBytes = 256 * kKiB;

/// Fills host memory with a tensor's values from index `first` on, converting them if need be.
void produce_into(const View& into, size_t index, int64_t first, DType source_dtype, Producer producer) {
  const int64_t width = item_size(source_dtype);
  if (into.dtype() == source_dtype) return producer(index, into.raw(), first * width, (first + into.count()) * width);
  const Scratch buffer(Stream(), kBufferBytes);
  for (int64_t done = 0; done < into.count(); done += kBufferBytes / width) {
    const View values(buffer.data(), source_dtype, {std::min(kBufferBytes / width, into.count() - done)});
    produce_into(values, index, first + done, source_dtype, producer);
    kernels::copy(kernels::Cpu{}, into.slice(0, done, values.count()), values);
  }
}

/// Bytes [first, last) of a tensor's values as `dtype`, and the elements of the tensor that they stand for.
struct Part {
  Part(const View& tensor, DType dtype, int64_t first_byte, int64_t last_byte)
      : first(first_byte / item_size(dtype)),
        shape{(last_byte - first_byte) / item_size(dtype)},
        in_tensor(tensor.raw() + first * item_size(tensor.dtype()), tensor.dtype(), shape) {}

  int64_t first;
  Dims shape;
  View in_tensor;
};

}  // namespace

void produce(std::span<const Production> productions, Producer producer) {
  if (productions.empty()) return;
  const Stream stream = Stream::current(productions[0].tensor.device());
  const auto dtype_of_wire = [&](size_t i) {
    const DType final_dtype = productions[i].tensor.dtype();
    return stream.is_host() ? final_dtype : wire_dtype(productions[i].source_dtype, final_dtype);
  };
  StreamAccess access(stream);
  Segments segments;
  for (size_t i = 0; i < productions.size(); ++i) {
    access.writes(productions[i].tensor);
    segments.add(productions[i].tensor.count() * item_size(dtype_of_wire(i)));
  }
  if (segments.bytes() == 0) return;

  const auto fill = [&](std::byte* chunk, int64_t begin, int64_t end) {
    segments.for_each_in(begin, end, [&](size_t i, int64_t first, int64_t last, int64_t at) {
      const Part part(productions[i].tensor, dtype_of_wire(i), first, last);
      const View into = stream.is_host() ? part.in_tensor : View(chunk + at, dtype_of_wire(i), part.shape);
      produce_into(into, i, part.first, productions[i].source_dtype, producer);
    });
  };
  const auto send = [&](std::byte* chunk, int64_t begin, int64_t end) {
    segments.for_each_in(begin, end, [&](size_t i, int64_t first, int64_t last, int64_t at) {
      const Part part(productions[i].tensor, dtype_of_wire(i), first, last);
      if (dtype_of_wire(i) == part.in_tensor.dtype())
        return stream.copy_bytes(part.in_tensor.raw(), chunk + at, last - first);
      const Scratch arrival(stream, last - first);
      stream.copy_bytes(arrival.data(), chunk + at, last - first);
      kernels::copy(stream, part.in_tensor, View(arrival.data(), dtype_of_wire(i), part.shape));
    });
  };
  if (stream.is_host()) {
    parallel_for(segments.bytes() / kChunkAlignment, kBufferBytes / kChunkAlignment,
                 [&](int64_t begin, int64_t end) { fill(nullptr, begin * kChunkAlignment, end * kChunkAlignment); });
  } else {
    // A producer costs more per byte than a copy does.
    upload_staged({stream, segments.bytes(), 2 * segments.bytes()}, fill, send);
  }
  access.finish();
}

}  // namespace doppio
