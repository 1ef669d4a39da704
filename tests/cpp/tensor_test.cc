#include <rapidcheck.h>

#include <numeric>
#include <ranges>

#include "support.h"

namespace doppio {
namespace {

static_assert(!std::is_convertible_v<int, DeviceType> && !std::is_convertible_v<bool, CopyMode>);

Tensor counting(const Dims& shape) {
  std::vector<int32_t> values(shape.product());
  std::ranges::iota(values, 0);
  return Tensor::of(values, shape);
}

TEST(Tensor, AReshapedViewShowsTheElementsInTheSameOrder) {
  const auto property = [] {
    const auto sizes = *rc::gen::container<std::vector<int64_t>>(4, rc::gen::element<int64_t>(1, 2, 3, 4, 6));
    Dims axes = Dims::iota(4);
    std::swap(axes[*rc::gen::inRange(0, 4)], axes[*rc::gen::inRange(0, 4)]);
    Tensor view = counting(Dims(sizes)).permute(axes);
    const int cut = *rc::gen::inRange(0, 4);
    view = view.slice(cut, 0, (view.size(cut) + 1) / 2, *rc::gen::element(1, 2));
    Dims shape;
    for (int64_t left = view.count(); left > 1; left /= shape.back()) {
      const int64_t size = *rc::gen::element<int64_t>(2, 3, 4, 6);
      shape.push_back(left % size == 0 ? size : left);
    }
    RC_ASSERT(view.reshape(shape).to_vector<int32_t>() == view.to_vector<int32_t>());
  };
  const rc::detail::TestParams seeded{.seed = 1, .maxSuccess = 2000};
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, seeded);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>());
}

TEST(Tensor, ReinitializeMovesItButKeepsAnEstablishedDType) {
  for (const Device device : devices()) {
    Tensor tensor;
    reinitialize_and_copy_from(tensor, device, counting({2, 2}), CopyMode::NonBlocking);
    EXPECT_EQ(tensor.device(), device);
    const std::byte* memory = tensor.raw();
    reinitialize_and_copy_from(tensor, device, counting({3}));
    EXPECT_EQ(tensor.raw(), memory);
    EXPECT_THAT([&] { reinitialize_and_copy_from(tensor, device, Tensor::of<float>({1})); },
                fails_with("int32 to float32"));
    EXPECT_THAT(tensor.to_vector<int32_t>(), ElementsAre(0, 1, 2));
  }
}

TEST(Tensor, TwoHandlesNeverGrowIntoTheSameRows) {
  Tensor first = counting({2});
  first.reserve(10);
  Tensor second = first;
  first.extend(1);
  second.extend(1);
  fill(first.slice(0, 2, 1), 7);
  fill(second.slice(0, 2, 1), 8);
  EXPECT_THAT(first.to_vector<int32_t>(), ElementsAre(0, 1, 7));
}

TEST(Tensor, AHostSpanWaitsAndIsChecked) {
  const Tensor host = counting({3}).to(devices().back()).to(Device::cpu(), DType::Float32, CopyMode::NonBlocking);
  const std::span<const float> values = host.host_span<const float>();
  EXPECT_THAT(std::ranges::to<std::vector>(values), ElementsAre(0, 1, 2));
  EXPECT_THAT([&] { host.host_span<double>(); }, fails_with("float64"));
  EXPECT_THAT([] { Tensor().clone(); }, fails_with("undefined"));
}

TEST(Tensor, DLPackReturnsTheSameMemory) {
  for (const Device device : devices()) {
    const Tensor tensor = counting({2, 3}).to(device).permute({1, 0});
    const Tensor back = from_dlpack(to_dlpack(tensor, Stream::current(device)));
    EXPECT_EQ(back.raw(), tensor.raw());
    EXPECT_EQ(back.strides(), tensor.strides());
    EXPECT_FALSE(tensor.storage().is_exposed());
  }
}

}  // namespace
}  // namespace doppio
