#include "doppio/dnn/weight_forms.h"

#include "doppio/base/integers.h"
#include "doppio/kernels/copy.h"

namespace doppio::dnn {

Tensor WeightForms::made(const Tensor& weights, int64_t variant, const Dims& shape, const Dims& order,
                         FunctionRef<void(const View&)> make) {
  if (weights.storage().is_exposed()) {
    const View form = operands_.scratch(weights.dtype(), shape, order);
    make(form);
    return {form, weights.shared_storage()};
  }
  const CacheKey key = CacheKey() << address_of(weights.raw()) << weights << variant << shape << order;
  const auto kept = std::static_pointer_cast<const Tensor>(weights.storage().derived(key, [&] {
    auto form = std::make_shared<Tensor>(Tensor::empty_in_order(shape, order, weights.dtype(), weights.device()));
    StreamAccess access(access_.stream());
    access.writes(*form);
    make(*form);
    return form;
  }));
  access_.reads(*kept);
  return *kept;
}

Tensor WeightForms::in_order(const Tensor& weights, const Dims& order) {
  constexpr int64_t kAlignment = 16;
  if (weights.View::permute(order).is_contiguous() && address_of(weights.raw()) % kAlignment == 0) return weights;
  return made(weights, 0, weights.shape(), order,
              [&](const View& form) { kernels::copy(access_.stream(), form, weights); });
}

}  // namespace doppio::dnn
