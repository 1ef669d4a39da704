// Operators that change only a shape, or read one.
#include <array>

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"

namespace doppio::ops {
namespace {

void reshape_gradient(Gradient& g) { g.emit("ResizeLike", {g.dy(0), g.x(0)}, {g.dx(0)}, {}); }

struct Reshape {
  static constexpr auto doc = "The same elements in another shape, and the shape that they had.";
  std::vector<int64_t> shape;

  void describe(Schema& s) {
    s.input("X").output("Y").view().output("old_shape").optional().on_host();
    s.attribute("shape", shape, "0 keeps the input's size on that axis, and one -1 takes what is left")
        .at_least(-1)
        .or_input();
    require(s.documenting() || s.has({"shape"}) != (s.input_count() == 2),
            "give the shape either as an attribute or as the second input");
  }
  std::array<TensorType, 2> infer(const Tensor& x, const Tensor* given) const {
    Dims sizes(shape);
    for (int i = 0; i < std::min(sizes.size(), x.rank()) && x.count() > 0; ++i) {
      if (sizes[i] == 0) sizes[i] = x.shape()[i];
    }
    sizes = resolve_shape(sizes, x.count());
    require(checked_count(sizes) == x.count(), "{} elements do not fill shape {}", x.count(), sizes);
    return {{{x.dtype(), sizes}, {given != nullptr ? given->dtype() : DType::Int64, {x.rank()}}}};
  }
  void run(const Tensor& x, Tensor& y, Tensor* old_shape) const {
    y = x.reshape(infer(x, nullptr)[0].shape);
    if (old_shape != nullptr) write_integers(*old_shape, x.shape());
  }
  static void gradient(Gradient& g) { reshape_gradient(g); }
};

/// An operator whose output is its input under `Op::shape_for`.
template <class Op>
struct Reshaping : Op {
  void describe(Schema& s) { Op::describe(s.input("X").output("Y").view()); }
  TensorType infer(const Tensor& x) const { return {x.dtype(), this->shape_for(x)}; }
  void run(const Tensor& x, Tensor& y) const { y = {as_shape(x, this->shape_for(x)), x.shared_storage()}; }
  static void gradient(Gradient& g) { reshape_gradient(g); }
};

struct ResizeLike {
  static constexpr auto doc = "The elements of X in the shape of `like`.";

  static void describe(Schema& s) { s.input("X").input("like").shape_only().of(AllTypes{}).output("Y").view(); }
  static TensorType infer(const Tensor& x, const Tensor& like) {
    require(x.count() == like.count(), "the inputs must have as many elements");
    return {x.dtype(), like.shape()};
  }
  static void run(const Tensor& x, const Tensor& like, Tensor& y) { y = x.reshape(like.shape()); }
  static void gradient(Gradient& g) { reshape_gradient(g); }
};

struct Flatten {
  static constexpr auto doc = "The input as a matrix.";
  int64_t axis = 1;

  void describe(Schema& s) { s.attribute("axis", axis, "the first of the axes that become the columns"); }
  Dims shape_for(const View& x) const { return matrix_shape(x, split_point(x, axis)); }
};

void sort_unique(std::vector<int64_t>& values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

struct ExpandDims {
  static constexpr auto doc = "Inserts axes of size 1.";
  std::vector<int64_t> dims;

  void describe(Schema& s) {
    s.attribute("dims", dims, "their positions in the output").required().at_least(0);
    sort_unique(dims);
  }
  Dims shape_for(const View& x) const {
    Dims shape = x.shape();
    for (const int64_t axis : dims) shape.insert(wrap_axis(axis, shape.size() + 1), 1);
    return shape;
  }
};

struct Squeeze {
  static constexpr auto doc = "Removes axes of size 1.";
  std::vector<int64_t> dims;

  void describe(Schema& s) {
    s.attribute("dims", dims, "their positions in the input").required().at_least(0);
    sort_unique(dims);
    std::ranges::reverse(dims);
  }
  Dims shape_for(const View& x) const {
    Dims shape = x.shape();
    for (const int64_t axis : dims) {
      require(x.size(axis) == 1, "axis {} has size {}, not 1", axis, x.size(axis));
      shape.erase(x.axis(axis));
    }
    return shape;
  }
};

struct Shape {
  static constexpr auto doc = "The input's sizes, as an int64 vector on the host.";
  std::vector<int64_t> axes;

  void describe(Schema& s) {
    s.input("X").shape_only().output("shape").on_host();
    s.attribute("axes", axes, "the axes to give, if not all");
  }
  std::vector<int64_t> sizes(const View& x) const {
    if (axes.empty()) return {x.shape().begin(), x.shape().end()};
    std::vector<int64_t> result = axes;
    for (int64_t& entry : result) entry = x.size(entry);
    return result;
  }
  TensorType infer(const Tensor& x) const { return {DType::Int64, {std::ssize(sizes(x))}}; }
  void run(const Tensor& x, Tensor& shape) const { write_integers(shape, sizes(x)); }
};

struct IsEmpty {
  static constexpr auto doc = "Whether the input has no elements, as a bool on the host.";

  static void describe(Schema& s) { s.input("X").shape_only().output("empty").on_host(); }
  static TensorType infer() { return {DType::Bool, {}}; }
  static void run(const Tensor& x, Tensor& empty) { *empty.raw<bool>() = x.count() == 0; }
};

struct FlattenToVec {
  static constexpr auto doc = "The input as a vector.";
  static void describe(Schema&) {}
  static Dims shape_for(const View& x) { return {x.count()}; }
};

struct MergeDim {
  static constexpr auto doc = "Makes one axis of the first two.";
  static void describe(Schema&) {}
  static Dims shape_for(const View& x) { return x.shape().from(x.axis(1)).with(0, x.size(0) * x.size(1)); }
};

struct PrependDim {
  static constexpr auto doc = "Makes two axes of the first.";
  int64_t size = 1;

  void describe(Schema& s) { s.attribute("dim_size", size, "the size of the new first one").required().at_least(1); }
  Dims shape_for(const View& x) const {
    require(x.size(0) % size == 0, "{} rows do not split into {}", x.size(0), size);
    return Dims{size} + x.shape().with(0, x.size(0) / size);
  }
};

struct Size {
  static constexpr auto doc = "The number of elements, as an int64 on the host.";

  static void describe(Schema& s) { s.input("X").shape_only().output("size").on_host(); }
  static TensorType infer() { return {DType::Int64, {}}; }
  static void run(const Tensor& x, Tensor& size) { *size.raw<int64_t>() = x.count(); }
};

struct HasElements {
  static constexpr auto doc = "Whether any input has elements, as a bool on the host.";

  static void describe(Schema& s) { s.input("Xs").repeated().shape_only().of(AllTypes{}).output("any").on_host(); }
  static TensorType infer() { return {DType::Bool, {}}; }
  static void run(Inputs all, Tensor& any) {
    *any.raw<bool>() = std::ranges::any_of(all, [](const Tensor* x) { return x->count() > 0; });
  }
};

}  // namespace

void register_reshapes(Registry& registry) {
  registry.add<Reshape>("Reshape");
  registry.add<Reshaping<Flatten>>("Flatten");
  registry.add<Reshaping<ExpandDims>>("ExpandDims");
  registry.add<Reshaping<Squeeze>>("Squeeze");
  registry.add<ResizeLike>("ResizeLike");
  registry.add<IsEmpty>("IsEmpty");
  registry.add<Shape>("Shape");
  registry.add<Reshaping<FlattenToVec>>("FlattenToVec");
  registry.add<Reshaping<MergeDim>>("MergeDim");
  registry.add<Reshaping<PrependDim>>("PrependDim");
  registry.add<Size>("Size");
  registry.add<HasElements>("HasElements");
}

}  // namespace doppio::ops
