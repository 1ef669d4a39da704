// Operators that turn each value into another representation.
#include <numbers>
#include "doppio/ops/kernel.h"
#ifndef __CUDACC__
#include "doppio/tensor/copy.h"
#endif

namespace doppio::ops {
namespace encodings {

template <class T>
DOPPIO_HD int64_t count_below(const T* ascending, int64_t count, T value) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    ascending[middle] < value ? low = middle + 1 : count = middle;
  }
  return low;
}

struct FindBucket {
  int32_t* y;
  const float *x, *boundaries;
  int64_t count;
  DOPPIO_HD void operator()(int64_t i) const { y[i] = static_cast<int32_t>(count_below(boundaries, count, x[i])); }
};

struct FindMember {
  bool* y;
  IndexList x;
  const int64_t* members;
  int64_t count;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t place = count_below(members, count, x[i]);
    y[i] = place < count && members[place] == x[i];
  }
};

struct MarkHot {
  float* y;
  IndexList indices;
  int64_t width;
  Fault* fault;
  DOPPIO_HD void operator()(int64_t i) const {
    if (fault->check_index(indices[i], width)) y[i * width + indices[i]] = 1;
  }
};

struct Wave {
  float* y;
  IndexList positions;
  int64_t width;
  double alpha, amplitude;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t j = i % width;
    const double angle = static_cast<double>(positions[i / width]) /
                         kernels::pow(alpha, static_cast<double>(j) / static_cast<double>(width));
    y[i] = static_cast<float>(amplitude * kernels::sin(angle + (j % 2 == 1 ? std::numbers::pi / 2 : 0)));
  }
};

#ifndef __CUDACC__

Tensor placed(Context& ctx, const Tensor& table) { return ctx.reading(cached_copy(table, ctx.target().device, {0})); }

struct Bucketize {
  static constexpr auto doc = "How many boundaries are below each value, as int32.";
  Tensor table;

  void describe(Schema& s) {
    std::vector<float> boundaries;
    s.takes(Float{})
        .input("X")
        .output("Y")
        .of(Types<int32_t>{})
        .attribute("boundaries", boundaries, "in ascending order");
    require(std::ranges::is_sorted(boundaries), "the boundaries must ascend");
    table = Tensor::of(boundaries);
  }
  static TensorType infer(const Tensor& x) { return {DType::Int32, x.shape()}; }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    each(ctx, x.count(), FindBucket{y.raw<int32_t>(), x.raw<float>(), placed(ctx, table).raw<float>(), table.count()},
         8);
  }
};

struct IsMemberOf {
  static constexpr auto doc = "Whether each integer, bool or string is among the given ones.";
  std::vector<std::string> words;
  Tensor numbers;

  void describe(Schema& s) {
    const Argument* given = nullptr;
    DTypeAttribute unused;
    s.takes(Types<int32_t, int64_t, bool, std::string>{}).input("X").output("Y").of(Types<bool>{});
    s.attribute("value", given, "the members").attribute("dtype", unused, "not needed");
    std::vector<int64_t> members;
    if (given != nullptr)
      std::holds_alternative<std::vector<std::string>>(*given) ? doppio::read_attribute(*given, words)
                                                               : doppio::read_attribute(*given, members);
    std::ranges::sort(words);
    std::ranges::sort(members);
    numbers = Tensor::of(members);
  }
  TensorType infer(const Tensor& x) const {
    require(x.dtype() == DType::String ? numbers.count() == 0 : words.empty(),
            "the members and the input must both be strings, or neither");
    return {DType::Bool, x.shape()};
  }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    if (x.dtype() == DType::String) {
      std::transform(x.raw<std::string>(), x.raw<std::string>() + x.count(), y.raw<bool>(),
                     [&](const std::string& word) { return std::ranges::binary_search(words, word); });
      return;
    }
    const View integers = x.dtype() == DType::Bool ? converted(ctx, x, DType::Int32) : View(x);
    each(ctx, x.count(),
         FindMember{y.raw<bool>(), IndexList(integers), placed(ctx, numbers).raw<int64_t>(), numbers.count()}, 8);
  }
};

struct OneHot {
  static constexpr auto doc = "For each index, a float32 row of zeros with a 1 there.";

  static void describe(Schema& s) {
    s.input("indices").of(Indices{}).input("size").on_host().of(Indices{}).output("Y").of(Float{});
  }
  static TensorType infer(const Tensor& indices, const Tensor& size) {
    require(indices.rank() == 1 && size.count() == 1, "it takes a vector of indices, and one size");
    return {DType::Float32, {indices.count(), size.to_vector<int64_t>()[0]}};
  }
  static void run(Context& ctx, const Tensor& indices, Tensor& y) {
    ctx.fill(y, 0);
    each(ctx, indices.count(), MarkHot{y.raw<float>(), IndexList(indices), y.size(1), ctx.fault()});
  }
};

struct SinusoidPositionEncoding {
  static constexpr auto doc =
      "On a new last axis, for j below the size n: amplitude sin(position / alpha^(j / n)), with the cosine for odd j.";
  int64_t width = 100;
  float alpha = 10000;
  float amplitude = 1;

  void describe(Schema& s) {
    s.input("positions").of(Indices{}).output("Y").of(Float{}).attribute("embedding_size", width, "n").at_least(0);
    s.attribute("alpha", alpha, "the base").attribute("amplitude", amplitude, "the factor");
  }
  TensorType infer(const Tensor& positions) const { return {DType::Float32, positions.shape() + Dims{width}}; }
  void run(Context& ctx, const Tensor& positions, Tensor& y) const {
    each(ctx, y.count(), Wave{y.raw<float>(), IndexList(positions), width, alpha, amplitude}, 64);
  }
};

#endif

}  // namespace encodings

using namespace encodings;

#ifdef __CUDACC__
template void compile<FindBucket, FindMember, MarkHot, Wave>();
#else
void register_encodings(Registry& registry) {
  registry.add<Bucketize>("Bucketize");
  registry.add<IsMemberOf>("IsMemberOf");
  registry.add<OneHot>("OneHot");
  registry.add<SinusoidPositionEncoding>("SinusoidPositionEncoding");
}
#endif

}  // namespace doppio::ops
