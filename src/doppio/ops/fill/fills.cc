#include <cmath>

#include <numeric>
#include "doppio/base/integers.h"
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/fill/filling.h"
#include "doppio/ops/fill/random.kernel.h"
#include "doppio/tensor/copy.h"

namespace doppio::ops {
namespace {

/// A number, string or list of them as a host view. It borrows from the argument.
View elements_of(const Argument& argument, DType if_empty) {
  const auto view = []<class T>(const T* data, size_t count) {
    return View(const_cast<T*>(data), dtype_of<T>, {static_cast<int64_t>(count)});
  };
  return std::visit(
      [&]<class T>(const T& value) {
        if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
          return view(&value, 1);
        } else if constexpr (requires { value.data(); }) {
          return view(value.data(), value.size());
        } else {
          require(std::is_same_v<T, std::monostate>, "a net is not a value to fill with");
          return View(nullptr, if_empty, {0});
        }
      },
      argument);
}

struct ConstantFill : Filling {
  static constexpr auto doc = "A tensor of one value. An input `value`, of one element, replaces the attribute.";
  const Argument* value = nullptr;
  bool dtype_of_input = false;

  void describe(Schema& s) {
    s.attribute("value", value, "the value, 0 if absent");
    if (value != nullptr && std::holds_alternative<int64_t>(*value)) dtype.value = DType::Int64;
    s.attribute("dtype", dtype, "the output's dtype; int64 if absent and the value is an integer");
    s.attribute("dtype_of_input", dtype_of_input, "take the dtype of the first input instead");
    require(!dtype_of_input || s.input_count() > 0, "dtype_of_input needs an input");
    describe_shape(s);
    s.input("value").optional().host_only(dtype.value == DType::String);
    if (value == nullptr) return;
    const View given = elements_of(*value, dtype.value);
    require(given.count() == 1 && (given.dtype() == DType::String) == (dtype.value == DType::String),
            "attribute \"value\": expected one {}, got {}", dtype.value, kind_of(*value));
  }
  TensorType infer(const Tensor* like, const Tensor* given) const {
    require(given == nullptr || given->count() == 1, "the value input must have one element");
    return {dtype_of_input ? like->dtype() : dtype.value, Filling::infer(like).shape};
  }
  void run(Context& ctx, const Tensor*, const Tensor* given, Tensor& y) const {
    if (given != nullptr) return ctx.copy(y, as_shape(*given, {}));
    if (y.dtype() == DType::String)
      return ctx.copy(y, as_shape(elements_of(value != nullptr ? *value : std::string(), y.dtype()), {}));
    if (value == nullptr) return ctx.fill(y, 0);
    const View number = elements_of(*value, y.dtype());
    dispatch(Types<int64_t, float, double>{}, number.dtype(), [&]<class T>() { ctx.fill(y, *number.raw<T>()); });
  }
};

template <DType Default>
struct GivenTensorFill : Filling {
  static constexpr auto doc = "A tensor of the given values.";
  const Argument* values = nullptr;

  void describe(Schema& s) {
    s.attribute("values", values, "the elements, in row-major order");
    dtype.value = Default;
    if (Default == DType::Float32) s.attribute("dtype", dtype, "the output's dtype");
    describe_shape(s);
    s.host_only(dtype.value == DType::String);
  }
  View elements() const {
    return values != nullptr ? elements_of(*values, dtype.value) : View(nullptr, dtype.value, {0});
  }
  TensorType infer(const Tensor* like) const {
    const TensorType type = Filling::infer(like);
    require(checked_count(type.shape) == elements().count(), "there are {} values for shape {}", elements().count(),
            type.shape);
    return type;
  }
  void run(Tensor& y) const {
    copy(y, Tensor::borrow(as_shape(elements(), y.shape()), Device::cpu(), nullptr, Access::Read));
  }
};

using Distribution = RandomFillKernel::Distribution;

struct UniformFill : Filling {
  static constexpr auto doc = "float32 values drawn uniformly from [min, max].";
  float min = 0;
  float max = 1;

  void describe(Schema& s) {
    describe_shape(s.random());
    s.attribute("min", min, "the lowest value");
    s.attribute("max", max, "the highest value");
    for (const char* name : {"min", "max"}) s.input(name).optional(s.input_count() < 2).on_host().of(Floats{});
  }
  std::pair<float, float> range(Inputs inputs) const {
    const auto value = [&](size_t i) {
      require(inputs[i]->count() == 1, "min and max must have one element each");
      return inputs[i]->to_vector<float>()[0];
    };
    const auto [low, high] = inputs.size() == 3 ? std::pair(value(1), value(2)) : std::pair(min, max);
    require(low <= high && std::isfinite(high - low), "cannot draw from {} to {}", low, high);
    return {low, high};
  }
  void run(Context& ctx, Inputs inputs, Tensor& y) const {
    const auto [low, high] = range(inputs);
    ctx.launch(RandomFillKernel{y, Distribution::Uniform, low, high - low, ctx.random()});
  }
};

struct GaussianFill : Filling {
  static constexpr auto doc = "float32 values drawn from a normal distribution.";
  float mean = 0;
  float deviation = 1;

  void describe(Schema& s) {
    describe_shape(s.random());
    s.attribute("mean", mean, "the mean");
    s.attribute("std", deviation, "the standard deviation");
  }
  void run(Context& ctx, Tensor& y) const {
    ctx.launch(RandomFillKernel{y, Distribution::Normal, mean, deviation, ctx.random()});
  }
};

float root_of_share(float numerator, const View& y, int axis) {
  return std::sqrt(numerator * static_cast<float>(y.size(axis)) / static_cast<float>(y.count()));
}

struct XavierFill : Filling {
  static constexpr auto doc =
      "float32 values drawn uniformly within sqrt(3 / n) of 0, for n elements per index of axis 0.";

  void describe(Schema& s) { describe_shape(s.random()); }
  static void run(Context& ctx, Tensor& y) {
    const float bound = root_of_share(3, y, 0);
    ctx.launch(RandomFillKernel{y, Distribution::Uniform, -bound, 2 * bound, ctx.random()});
  }
};

struct MSRAFill : Filling {
  static constexpr auto doc =
      "float32 values drawn normally with deviation sqrt(2 / n), for n elements per index of axis 1.";

  void describe(Schema& s) { describe_shape(s.random()); }
  static void run(Context& ctx, Tensor& y) {
    ctx.launch(RandomFillKernel{y, Distribution::Normal, 0, root_of_share(2, y, 1), ctx.random()});
  }
};

struct HalfConstantFill : ConstantFill {
  static constexpr auto doc = "A float16 tensor of one value.";

  void describe(Schema& s) {
    dtype.value = DType::Float16;
    describe_shape(s.attribute("value", value, "the value, 0 if absent"));
    require(value == nullptr || std::holds_alternative<double>(*value) || std::holds_alternative<int64_t>(*value),
            "the value must be one number");
  }
};

struct HalfUniformFill : UniformFill {
  static constexpr auto doc = "UniformFill, rounded to float16.";

  void describe(Schema& s) {
    dtype.value = DType::Float16;
    UniformFill::describe(s);
  }
  void run(Context& ctx, Inputs inputs, Tensor& y) const {
    Tensor wide = ctx.scratch(y.shape(), DType::Float32);
    UniformFill::run(ctx, inputs, wide);
    ctx.copy(y, wide);
  }
};

struct DiagonalFill : ConstantFill {
  static constexpr auto doc = "Zeros, with one value on the diagonal. In a tall matrix the diagonal starts again.";

  void run(Context& ctx, const Tensor* like, const Tensor* given, Tensor& y) const {
    require(y.rank() == 2 || (y.rank() > 2 && y.shape() == Dims::filled(y.rank(), y.size(0))),
            "the shape must be that of a matrix or a cube");
    ctx.fill(y, 0);
    const Dims strides = dense_strides(y.shape());
    const int64_t step = std::accumulate(strides.begin(), strides.end(), int64_t{0});
    Tensor diagonal(View(y.raw(), y.dtype(), Dims::filled(1, ceil_div(y.count(), step)), Dims::filled(1, step)),
                    y.shared_storage());
    ConstantFill::run(ctx, like, given, diagonal);
  }
};

struct ByteStringFill : Filling {
  static constexpr auto doc = "A uint8 tensor of the bytes of one string.";
  std::vector<std::string> values;

  void describe(Schema& s) {
    dtype.value = DType::UInt8;
    describe_shape(s.attribute("values", values, "the string").required());
    require(values.size() == 1 || s.documenting(), "values must hold one string");
  }
  void run(Tensor& y) const {
    require_count(y, std::ssize(values[0]), "the output, like the string,");
    copy(y, Tensor::borrow(View(const_cast<char*>(values[0].data()), DType::UInt8, y.shape()), Device::cpu(), nullptr,
                           Access::Read));
  }
};

}  // namespace

void register_fills(Registry& registry) {
  registry.add<ConstantFill>("ConstantFill");
  registry.add<GivenTensorFill<DType::Float32>>("GivenTensorFill");
  registry.add<GivenTensorFill<DType::Float64>>("GivenTensorDoubleFill");
  registry.add<GivenTensorFill<DType::Bool>>("GivenTensorBoolFill");
  registry.add<GivenTensorFill<DType::Int16>>("GivenTensorInt16Fill");
  registry.add<GivenTensorFill<DType::Int32>>("GivenTensorIntFill");
  registry.add<GivenTensorFill<DType::Int64>>("GivenTensorInt64Fill");
  registry.add<GivenTensorFill<DType::String>>("GivenTensorStringFill");
  registry.add<UniformFill>("UniformFill");
  registry.add<GaussianFill>("GaussianFill");
  registry.add<XavierFill>("XavierFill");
  registry.add<MSRAFill>("MSRAFill");
  registry.add<HalfConstantFill>("Float16ConstantFill");
  registry.add<HalfUniformFill>("Float16UniformFill");
  registry.add<DiagonalFill>("DiagonalFill");
  registry.add<ByteStringFill>("GivenTensorByteStringToUInt8Fill");
}

}  // namespace doppio::ops
