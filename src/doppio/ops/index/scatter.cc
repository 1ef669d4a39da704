#include <array>

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/index/scatter.kernel.h"

namespace doppio::ops {
namespace {

/// The shape of one of the rows in `values`, which start with the indices' axes.
Dims row_shape(const View& indices, const View& values) {
  require(values.rank() >= indices.rank() && values.shape().first(indices.rank()) == indices.shape(),
          "the values must start with the indices' shape");
  return values.shape().from(indices.rank());
}

struct SparseToDense {
  static constexpr auto doc =
      "Zeros with each of the values added to the row that its index names. There are as many rows as `like` has, "
      "or as the attribute says, or else just enough. On a GPU, repeated indices add up in no fixed order.";
  int64_t first_size = 0;

  void describe(Schema& s) {
    s.attribute("output_first_dim", first_size, "the number of rows").at_least(0);
    s.takes(Numbers{}).input("indices").of(Indices{});
    if (s.input_count() == 2 && first_size == 0) s.on_host();
    s.input("values").input("like").optional().shape_only().of(AllTypes{}).output("Y");
  }
  TensorType infer(const Tensor& indices, const Tensor& values, const Tensor* like) const {
    int64_t rows = first_size > 0 || like == nullptr ? first_size : like->size(0);
    if (like == nullptr && rows == 0) {
      for (const int64_t index : indices.to_vector<int64_t>()) rows = std::max(rows, checked_add(index, 1));
    }
    return {values.dtype(), Dims{rows} + row_shape(indices, values)};
  }
  static void run(Context& ctx, const Tensor& indices, const Tensor& values, Tensor& y) {
    const bool narrow = item_size(y.dtype()) == 2;
    const View sums = narrow ? ctx.scratch(y.shape(), DType::Float32) : y;
    ctx.fill(sums, 0);
    ctx.launch(ScatterAddKernel{as_shape(sums, matrix_shape(y, 1)), ctx.reading(indices.to(y.device())),
                                ctx.reading(values.to(sums.dtype())), ctx.fault()});
    if (narrow) ctx.copy(y, sums);
  }
  static void gradient(Gradient& g) { g.emit("Gather", {g.dy(0), g.x(0)}, {g.dx(1)}, {}); }
};

struct FlattenSparse {
  static constexpr auto doc = "A sparse gradient with its indices as one int64 list, and one row of values for each.";

  static void describe(Schema& s) {
    s.input("indices")
        .of(Indices{})
        .input("values")
        .output("flat_indices")
        .of(Types<int64_t>{})
        .output("flat_values")
        .view();
  }
  static std::array<TensorType, 2> infer(const Tensor& indices, const Tensor& values) {
    return {{{DType::Int64, {indices.count()}}, {values.dtype(), Dims{indices.count()} + row_shape(indices, values)}}};
  }
  static void run(Context& ctx, const Tensor& indices, const Tensor& values, Tensor& flat_indices,
                  Tensor& flat_values) {
    ctx.copy(flat_indices, as_shape(indices, flat_indices.shape()));
    flat_values = values.reshape(infer(indices, values)[1].shape);
  }
};

}  // namespace

void register_scatters(Registry& registry) {
  registry.add<SparseToDense>("SparseToDense");
  registry.add<FlattenSparse>("FlattenSparse");
}

}  // namespace doppio::ops
