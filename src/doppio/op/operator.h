// An operator is a struct with `doc`, `describe(Schema&)`, `infer` and `run`.
//
// The parameters of `infer` and `run` are filled in order, by their types:
//   const Tensor&, const Tensor*, Inputs   the next input, the next if there is one, all the rest
//   Tensor&, Tensor*, Outputs              the same for outputs, which are allocated as `infer` says
//   const Target&, Context&
// It may also have `gradient(Gradient&)` and, if it runs nets, `prepare(const Scope&)`.
// One that only joins its inputs or cuts its input may have `windows`, which lets a model skip the copies.
// `infer` returns a TensorType, or a range of them. It may read only the values of host inputs.
#pragma once

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "doppio/op/context.h"
#include "doppio/op/gradient.h"
#include "doppio/op/schema.h"

namespace doppio {

using Inputs = std::span<const Tensor* const>;
using Outputs = std::span<Tensor>;

struct TensorType {
  DType dtype = DType::Float32;
  Dims shape;
  Dims order;  ///< of the axes in memory, outermost first; empty for row-major

  /// The view's dtype, shape and layout.
  static TensorType like(const View& view) { return like(view, view.shape()); }
  /// The view's dtype and layout, with another shape of the same rank.
  static TensorType like(const View& view, const Dims& shape) {
    if (view.is_contiguous()) return {view.dtype(), shape};
    const bool broadcast = std::ranges::contains(view.strides(), 0);
    return {view.dtype(), shape, broadcast ? Dims() : view.axis_order()};
  }

  View at(std::byte* data) const {
    return {data, dtype, shape, order.empty() ? dense_strides(shape) : dense_strides(shape, order)};
  }
};

/// An operator struct with its attributes set, behind one interface.
class Operator {
 public:
  explicit Operator(const OperatorDef* definition) : schema_(definition) {}
  virtual ~Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;

  const Schema& schema() const { return schema_; }

  /// Checks the inputs, and appends at least as many types as there are outputs.
  virtual void infer(const Target& target, Inputs inputs, std::vector<TensorType>& types) const = 0;
  virtual void run(Context& context, Inputs inputs, Outputs outputs) = 0;
  virtual void prepare(const Scope&) {}
  /// For a join or a cut: where the parts, of these shapes, lie in the whole. Empty if strides cannot say.
  virtual std::vector<View> windows(const View& /*whole*/, std::span<const Dims> /*parts*/) const { return {}; }
  virtual bool has_gradient() const { return false; }
  virtual void gradient(Gradient&) const { fail("it has no gradient"); }

 protected:
  Schema& schema_to_fill() { return schema_; }

 private:
  friend class Registry;
  Schema schema_;
};

namespace detail {

struct Parameters {
  const Target& target;
  Context* context;
  Inputs inputs;
  Outputs outputs;

  template <class T>
  static T* pop(std::span<T>& rest) {
    return rest.empty() ? nullptr : std::exchange(rest, rest.subspan(1)).data();
  }

  template <class P>
  P next() {
    if constexpr (std::is_same_v<P, const Tensor&>) {
      return **pop(inputs);
    } else if constexpr (std::is_same_v<P, const Tensor*>) {
      return inputs.empty() ? nullptr : *pop(inputs);
    } else if constexpr (std::is_same_v<P, Inputs>) {
      return inputs;
    } else if constexpr (std::is_same_v<P, Tensor&>) {
      return *pop(outputs);
    } else if constexpr (std::is_same_v<P, Tensor*>) {
      return pop(outputs);
    } else if constexpr (std::is_same_v<P, Outputs>) {
      return outputs;
    } else if constexpr (std::is_same_v<P, const Target&>) {
      return target;
    } else {
      static_assert(std::is_same_v<P, Context&>, "see the top of this file for the parameter types");
      return *context;
    }
  }

  // Braces evaluate their elements in order.
  template <class Op, class Base, class Result, class... P>
  Result call(const Op& op, Result (Base::*method)(P...) const) {
    return std::apply([&](P... given) { return (op.*method)(given...); }, std::tuple<P...>{next<P>()...});
  }
  template <class Op, class Base, class Result, class... P>
  Result call(Op& op, Result (Base::*method)(P...)) {
    return std::apply([&](P... given) { return (op.*method)(given...); }, std::tuple<P...>{next<P>()...});
  }
  template <class Op, class Result, class... P>
  Result call(const Op&, Result (*function)(P...)) {
    return std::apply(function, std::tuple<P...>{next<P>()...});
  }
};

template <class Op>
concept Differentiable = requires(const Op& op, Gradient& builder) { op.gradient(builder); };

template <class Op>
class OperatorOf final : public Operator {
 public:
  explicit OperatorOf(const OperatorDef* definition) : Operator(definition) { op_.describe(schema_to_fill()); }

  void infer(const Target& target, Inputs inputs, std::vector<TensorType>& types) const override {
    schema().accept(inputs);
    if constexpr (requires { &Op::infer; }) {
      const auto result = Parameters{target, nullptr, inputs, {}}.call(op_, &Op::infer);
      if constexpr (std::is_same_v<decltype(result), const TensorType>) {
        types.push_back(result);
      } else {
        types.insert(types.end(), result.begin(), result.end());
      }
    }
  }

  void run(Context& context, Inputs inputs, Outputs outputs) override {
    Parameters{context.target(), &context, inputs, outputs}.call(op_, &Op::run);
  }

  void prepare(const Scope& scope) override {
    if constexpr (requires { op_.prepare(scope); }) op_.prepare(scope);
  }

  std::vector<View> windows(const View& whole, std::span<const Dims> parts) const override {
    if constexpr (requires { op_.windows(whole, parts); }) return op_.windows(whole, parts);
    return {};
  }

  bool has_gradient() const override { return Differentiable<Op>; }
  void gradient(Gradient& builder) const override {
    if constexpr (Differentiable<Op>) {
      op_.gradient(builder);
    } else {
      Operator::gradient(builder);
    }
  }

 private:
  Op op_{};
};

}  // namespace detail
}  // namespace doppio
