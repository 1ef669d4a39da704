#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/reduce.h"

namespace doppio::ops {
namespace {

/// A contiguous tensor as a batch of one matrix, whose rows are the axes before `axis`.
View as_matrix(const View& tensor, int64_t axis, bool transposed) {
  const View matrix = as_shape(tensor, Dims{1} + matrix_shape(tensor, split_point(tensor, axis)));
  return transposed ? matrix.permute({0, 2, 1}) : matrix;
}

void require_conformable(const View& a, const View& b) {
  require(a.size(-1) == b.size(-2), "cannot multiply {} columns by {} rows", a.size(-1), b.size(-2));
}

void multiply(Context& ctx, const View& c, const View& a, const View& b, const View* bias = nullptr) {
  dnn::matmul(ctx.stream(), ctx.target().precision, as_shape(c, {a.size(0), a.size(1), b.size(2)}), a, b, bias);
}

template <bool Transposed>
struct FullyConnected {
  static constexpr auto doc =
      Transposed ? "X W + b, for W of (inputs, outputs)." : "X W' + b, for W of (outputs, inputs).";
  int64_t axis = 1;
  int64_t axis_w = 1;

  void describe(Schema& s) {
    s.takes(dnn::ProductTypes{}).input("X").input("W").weight().input("b").weight().output("Y");
    s.attribute("axis", axis, "X is a matrix whose columns are the axes from this one on");
    s.attribute("axis_w", axis_w, "the same for W");
  }
  TensorType infer(const Tensor& x, const Tensor& w, const Tensor& b) const {
    const View weights = as_matrix(w, axis_w, !Transposed);
    const int rows_end = x.axis(axis);
    require_conformable(as_matrix(x, axis, false), weights);
    require(b.count() == weights.size(2), "the bias must have {} elements", weights.size(2));
    return {x.dtype(), x.shape().first(rows_end) + Dims{weights.size(2)}};
  }
  void run(Context& ctx, const Tensor& x, const Tensor& w, const Tensor& b, Tensor& y) const {
    const View bias = as_shape(b, {b.count()});
    multiply(ctx, y, as_matrix(x, axis, false), as_matrix(w, axis_w, !Transposed), &bias);
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.x(0), g.x(1), g.dy(0)}, {g.dx(1), g.dx(2), g.dx(0)}); }
};

template <bool Transposed>
struct FullyConnectedGradient {
  static constexpr auto doc = kGradientDoc;
  int64_t axis = 1;
  int64_t axis_w = 1;

  void describe(Schema& s) {
    outputs(inputs(s.takes(dnn::ProductTypes{}), {"X", "W", "dY"}), {"dW", "db", "dX"}).optional();
    s.attribute("axis", axis, "as for FC").attribute("axis_w", axis_w, "as for FC");
  }
  std::array<TensorType, 3> infer(const Tensor& x, const Tensor& w, const Tensor& dy) const {
    const View rows = as_matrix(x, x.axis(axis), false);
    const View weights = as_matrix(w, axis_w, !Transposed);
    require_conformable(rows, weights);
    require_count(dy, rows.size(1) * weights.size(2), "dY");
    return {type_of(w), {w.dtype(), {weights.size(2)}}, type_of(x)};
  }
  void run(Context& ctx, const Tensor& x, const Tensor& w, const Tensor& given, Tensor& dw, Tensor& db,
           Tensor* dx) const {
    const View rows = as_matrix(x, axis, false);
    const View dy = as_shape(given, {1, rows.size(1), db.count()});
    multiply(ctx, dw, (Transposed ? rows : dy).move_axis(1, 2), Transposed ? dy : rows);
    sum_to(ctx, db, dy, db.shape());
    if (dx != nullptr) multiply(ctx, *dx, dy, as_matrix(w, axis_w, Transposed));
  }
};

struct Transposes {
  bool trans_a = false;
  bool trans_b = false;

  void describe_transposes(Schema& s) {
    s.attribute("trans_a", trans_a, "transpose A");
    s.attribute("trans_b", trans_b, "transpose B");
  }

  /// The product that is the gradient of one of the factors, which are named, with these further arguments.
  std::string slope(Gradient& g, size_t input, const std::string& other, const std::string& dy,
                    Arguments arguments) const {
    const bool own = input == 0 ? trans_a : trans_b;
    const bool others = input == 0 ? trans_b : trans_a;
    const bool dy_first = (input == 0) != own;
    arguments[dy_first ? "trans_a" : "trans_b"] = own ? 1 : 0;
    arguments[dy_first ? "trans_b" : "trans_a"] = own == others ? 1 : 0;
    return g.computed(g.forward().type, dy_first ? Gradient::Names{dy, other} : Gradient::Names{other, dy},
                      std::move(arguments));
  }
};

struct MatMul : Transposes {
  static constexpr auto doc = "The product of two matrices. If `like` is given, the result takes its shape.";
  int64_t axis_a = 1;
  int64_t axis_b = 1;

  void describe(Schema& s) {
    s.takes(dnn::ProductTypes{})
        .input("A")
        .input("B")
        .weight()
        .input("like")
        .optional()
        .shape_only()
        .of(AllTypes{})
        .output("Y");
    s.attribute("axis_a", axis_a, "A is a matrix whose columns are the axes from this one on");
    s.attribute("axis_b", axis_b, "the same for B");
    describe_transposes(s);
  }
  TensorType infer(const Tensor& a, const Tensor& b, const Tensor* like) const {
    const View left = as_matrix(a, axis_a, trans_a);
    const View right = as_matrix(b, axis_b, trans_b);
    require_conformable(left, right);
    const Dims shape{left.size(1), right.size(2)};
    require(like == nullptr || like->count() == checked_count(shape),
            "the third input must have as many elements as the product, {}", shape);
    return {a.dtype(), like != nullptr ? like->shape() : shape};
  }
  void run(Context& ctx, const Tensor& a, const Tensor& b, Tensor& y) const {
    multiply(ctx, y, as_matrix(a, axis_a, trans_a), as_matrix(b, axis_b, trans_b));
  }
  void gradient(Gradient& g) const {
    require(g.input_count() == 2, "it has a gradient only for two inputs");
    for (const size_t i : {0, 1}) {
      const std::string other = g.computed("Flatten", {g.x(1 - i)}, {{"axis", i == 0 ? axis_b : axis_a}});
      g.emit("ResizeLike", {slope(g, i, other, g.dy(0), {}), g.x(i)}, {g.dx(i)}, {});
    }
  }
};

struct BatchMatMul : Transposes {
  static constexpr auto doc = "Matrix products over the last two axes. A vector is a row as A, and a column as B.";
  bool broadcast = false;
  bool matrices_only = false;

  void describe(Schema& s) {
    s.takes(dnn::ProductTypes{}).input("A").input("B").output("Y");
    s.attribute("broadcast", broadcast, "let the leading axes broadcast");
    s.attribute("matrices_only", matrices_only, "refuse vectors, as its gradient does");
    describe_transposes(s);
  }

  static View matrices(const View& tensor, bool transposed, int vector_axis) {
    require(tensor.rank() > 0, "cannot multiply a scalar");
    if (tensor.rank() == 1) return tensor.unsqueeze(vector_axis);
    return transposed ? tensor.move_axis(-1, -2) : tensor;
  }
  static Dims batch_of(const View& matrices) { return matrices.shape().first(matrices.rank() - 2); }

  TensorType infer(const Tensor& a, const Tensor& b) const {
    require(!matrices_only || std::min(a.rank(), b.rank()) > 1, "a product with a vector has no gradient");
    const View left = matrices(a, trans_a, 0);
    const View right = matrices(b, trans_b, 1);
    require_conformable(left, right);
    require(broadcast || a.rank() == 1 || b.rank() == 1 || batch_of(left).product() == batch_of(right).product(),
            "the leading axes differ, which needs broadcast=1");
    Dims shape = broadcast_shapes(batch_of(left), batch_of(right));
    if (a.rank() > 1) shape.push_back(left.size(-2));
    if (b.rank() > 1) shape.push_back(right.size(-1));
    return {a.dtype(), shape.empty() ? Dims{1} : shape};
  }

  void run(Context& ctx, const Tensor& a, const Tensor& b, Tensor& y) const {
    const View left = matrices(a, trans_a, 0);
    const View right = matrices(b, trans_b, 1);
    const Dims batch = broadcast_shapes(batch_of(left), batch_of(right));
    const auto with_one_batch_axis = [&](const View& factor) {
      const Dims matrix = factor.shape().from(factor.rank() - 2);
      const View expanded = factor.expand(batch + matrix);
      if (const auto view = expanded.try_reshape(Dims{batch.product()} + matrix)) return *view;
      const View whole = ctx.scratch(expanded.shape(), factor.dtype());
      ctx.copy(whole, expanded);
      return as_shape(whole, Dims{batch.product()} + matrix);
    };
    multiply(ctx, y, with_one_batch_axis(left), with_one_batch_axis(right));
  }
  void gradient(Gradient& g) const {
    // A vector would pass for a row or a column, where the other is meant.
    const Arguments arguments{{"broadcast", broadcast ? 1 : 0}, {"matrices_only", 1}};
    for (const size_t i : {0, 1})
      g.emit("SumReduceLike", {slope(g, i, g.x(1 - i), g.dy(0), arguments), g.x(i)}, {g.dx(i)}, {{"broadcast", 0}});
  }
};

}  // namespace

void register_products(Registry& registry) {
  registry.add<FullyConnected<false>>("FC");
  registry.add<FullyConnected<true>>("FCTransposed");
  registry.add<MatMul>("MatMul");
  registry.add<BatchMatMul>("BatchMatMul");
  registry.add<FullyConnectedGradient<false>>("FCGradient");
  registry.add<FullyConnectedGradient<true>>("FCTransposedGradient");
}

}  // namespace doppio::ops
