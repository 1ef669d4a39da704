// Caffe2's TensorProto: a tensor, or a run of its elements.
#pragma once

#include "doppio/tensor/tensor.h"

namespace doppio::formats {

/// A serialized TensorProto whose header has been read. The bytes must outlive it.
class StoredChunk {
 public:
  explicit StoredChunk(std::string_view bytes);
  ~StoredChunk();

  DType dtype;
  Dims shape;
  /// The row-major indices of the elements that it holds.
  int64_t begin, end;
  Device device;

  /// Writes them to the start of host memory.
  void read_into(std::byte* elements) const;

 private:
  struct Payload;
  std::unique_ptr<Payload> payload_;
};

/// A message in two pieces, so that a tensor's memory need not be copied into it.
struct Serialized {
  std::string head;
  std::string_view tail;

  size_t size() const { return head.size() + tail.size(); }
  /// Makes it a field at the end of a message that starts with `before`.
  void nest(const std::string& before, int number);
};

/// `elements` is a contiguous host vector: those of `whole` from `begin` on.
Serialized serialize_chunk(const Tensor& whole, const View& elements, int64_t begin, bool floats_as_bfloat16 = false);

/// A TensorProtos message, as host tensors. Those without a shape but with several elements are vectors.
std::vector<Tensor> parse_tensors(std::string_view bytes);
std::string serialize_tensors(std::span<const Tensor> tensors);

}  // namespace doppio::formats
