#pragma once

#include "doppio/dnn/dnn.h"
#include "doppio/kernels/copy.h"
#include "doppio/kernels/fault.h"
#include "doppio/kernels/random.h"
#include "doppio/op/blob.h"
#include "doppio/tensor/stream_access.h"

namespace doppio {

/// Where and how an operator runs.
struct Target {
  Device device;
  Precision precision = Precision::FP32;
};

class BlobLock;
class Files;

/// What a net gives all its operators. Without files they may touch none, and without a lock they share no blobs.
struct Surroundings {
  std::shared_ptr<const Files> files;
  std::shared_ptr<BlobLock> lock;
};

/// What an operator's `run` may use. It lasts as long as the operator.
class Context {
 public:
  Context(std::optional<uint32_t> random_seed, uint64_t position, Surroundings surroundings)
      : seed_(random_seed), position_(position), surroundings_(std::move(surroundings)) {}

  /// The current stream of the target's device. The inputs and outputs are ready for work on it.
  Stream stream() const { return access_->stream(); }
  const Target& target() const { return target_; }

  template <class Kernel>
  void launch(const Kernel& kernel) const {
    kernels::launch(stream(), kernel);
  }
  void copy(const View& dst, const View& src) const { kernels::copy(stream(), dst, src); }
  void fill(const View& dst, Scalar value) const { kernels::fill(stream(), dst, value.bits_as(dst.dtype())); }

  /// Memory that lasts until `run` returns.
  Tensor scratch(const Dims& shape, DType dtype) { return scratch(shape, dtype, Dims::iota(shape.size())); }
  Tensor scratch(const Dims& shape, DType dtype, const Dims& order);
  /// These order the stream for work on a tensor that `run` made or grew itself, and keep it until `run` returns.
  Tensor reading(const Tensor& tensor) {
    access_->reads(scratch_.emplace_back(tensor));
    return tensor;
  }
  Tensor writing(const Tensor& tensor) {
    access_->writes(tensor);
    return tensor;
  }
  /// The tensor if it is dense with its axes in `order`, and otherwise a copy that is.
  Tensor in_order(const Tensor& tensor, const Dims& order);
  /// For an output that `updates` the input: makes it a copy, unless it is the input itself.
  void updated(Tensor& output, const Tensor& input);

  const Files& files() const;
  /// Runs something that may block, and touches no blob. Other threads may use the workspace meanwhile.
  void wait(FunctionRef<void()> blocking) const;

  /// The blobs of object ports, by the index of the input or output.
  Blob& input_blob(size_t index) const { return *blobs_->inputs[index]; }
  Blob& output_blob(size_t index) const { return *blobs_->outputs[index]; }

  /// Where kernels report bad data. Asking for it makes the run end with a wait for the device.
  kernels::Fault* fault();
  /// A new series of random numbers, which for a seed is the same on every device. Declare `random()` to use it.
  kernels::Random random();

  // For the executor.
  void begin(const Target& target, StreamAccess& access, const Binding& blobs) {
    blobs_ = &blobs;
    target_ = target;
    access_ = &access;
  }
  void end() { scratch_.clear(); }
  bool may_have_fault() const { return fault_used_; }
  /// Waits for the kernels that were given the fault slot, and throws what they reported.
  void raise_fault();

 private:
  Target target_;
  StreamAccess* access_ = nullptr;
  const Binding* blobs_ = nullptr;
  std::vector<Tensor> scratch_;
  Tensor fault_;
  bool fault_used_ = false;
  std::optional<uint64_t> seed_;
  uint64_t position_;
  Surroundings surroundings_;
  uint64_t series_ = 0;
};

}  // namespace doppio
