#include "doppio/ops/collective/replicas.h"

#include "doppio/ops/common.h"
#include "doppio/ops/elementwise/sum.kernel.h"
#include "doppio/tensor/copy.h"

namespace doppio::ops {

Schema& Replicas::describe_inputs(Schema& s) {
  first_ = s.inputs().size();
  count_ = std::max(s.input_count(), first_ + 1) - first_;
  return s.effect().not_inferable().input("tensors").repeated().object();
}

void Replicas::describe_outputs(Schema& s) const { outputs_for(s, "results", count_).object(); }

std::vector<Tensor> Replicas::tensors(const Context& ctx) const {
  std::vector<Tensor> all;
  all.reserve(count_);
  for (size_t i = 0; i < count_; ++i) all.push_back(ctx.input_blob(first_ + i).tensor());
  return all;
}

std::vector<Tensor> Replicas::alike(const Context& ctx) const {
  std::vector<Tensor> all = tensors(ctx);
  for (const Tensor& tensor : all) {
    require(tensor.dtype() == all[0].dtype() && tensor.shape() == all[0].shape(),
            "the tensors must have one dtype and shape, got {} and {}", all[0], tensor);
  }
  return all;
}

void Replicas::store(const Context& ctx, size_t output, const Tensor& values, size_t like) const {
  const Tensor& input = ctx.input_blob(first_ + like).tensor();
  const Device device = input.device();
  const DType dtype = input.dtype();
  Blob& blob = ctx.output_blob(output);
  const auto suits = [&](const Tensor& old) {
    if (old.device() != device || old.dtype() != dtype || old.shape() != values.shape()) return false;
    return old.same_as(values) || (old.is_sole_owner() && old.is_dense());
  };
  // Memory is kept where it can be, and with it the layout and the address.
  const bool keeps = blob.holds_tensor() && suits(blob.stored_tensor());
  const Tensor target = keeps ? blob.stored_tensor() : Tensor::empty(values.shape(), dtype, device);
  copy_safely(target, values, CopyMode::NonBlocking);
  blob.set(target);
}

void Replicas::spread(const Context& ctx, const Tensor& values) const {
  for (size_t i = 0; i < count_; ++i) store(ctx, i, values, i);
}

Tensor Replicas::sum(const Context& ctx, size_t like) const {
  const std::vector<Tensor> terms = alike(ctx);
  const Tensor& model = terms[like];
  if (!DTypeSet(Numbers{}).contains(model.dtype())) fail_dtype(model.dtype(), Numbers{});
  if (count_ == 1) return model;
  Tensor total = Tensor::empty_in_order(model.shape(), model.axis_order(), model.dtype(), model.device());
  for (size_t i = 1; i < count_; ++i) {
    const Tensor so_far = i == 1 ? terms[0].to(total.device()) : total;
    const Tensor term = terms[i].to(total.device());
    StreamAccess access(Stream::current(total.device()));
    access.reads(so_far);
    access.reads(term);
    access.writes(total);
    kernels::launch(access.stream(), SumKernel{.y = total, .count = 2, .terms = {so_far, term}});
    access.finish();
  }
  return total;
}

}  // namespace doppio::ops
