#include "doppio/ops/segments/segmented.h"

namespace doppio::ops {

Schema& SegmentReduction::describe_ports(Schema& s) {
  s.input("data");
  if (sparse) s.weight();
  if (reducer == Reducer::WeightedSum) {
    s.input("weights").of(Types<float, double>{});
    if (cut == Cut::Lengths) s.attribute("grad_on_weights", gradient_on_weights, "give the weights a gradient too");
  }
  if (sparse) s.input("indices").of(Indices{});
  return s.input(cut == Cut::Lengths ? "lengths" : "ids").of(Indices{}).output("Y");
}

Segmented SegmentReduction::checked(Inputs inputs) const {
  const Segmented in{inputs[0], reducer == Reducer::WeightedSum ? inputs[1] : nullptr,
                     sparse ? inputs[inputs.size() - 2] : nullptr, inputs.back()};
  require(in.data->rank() >= 1 && (!sparse || in.indices->rank() == 1) && in.segments->rank() == 1,
          "the data needs rows, and the indices and lengths must be vectors");
  require(in.data->dtype() != DType::UInt8 || in.data->rank() == 2, "quantised data must be a matrix");
  if (cut != Cut::Lengths) require_count(*in.segments, in.items(), "the ids");
  require(in.weights == nullptr ||
              (in.weights->dtype() == result_dtype(*in.data) && in.weights->shape() == Dims{in.items()}),
          "the weights must be {}[{}]", result_dtype(*in.data), in.items());
  return in;
}

void SegmentReduction::emit_gradient(Gradient& g) const {
  const size_t last = g.input_count() - 1;
  Gradient::Names given{g.dy(0), g.x(last)};
  if (reducer == Reducer::WeightedSum || reducer == Reducer::Max)
    given.insert(given.begin(), reducer == Reducer::Max ? g.y(0) : g.x(1));
  Gradient::Names results{sparse ? g.temporary() : g.dx(0)};
  std::string type = text("{}Segment{}Gradient", cut == Cut::Sorted ? "Sorted" : "Unsorted", reducer);
  if (cut == Cut::Lengths) {
    if (gradient_on_weights || !sparse) given.push_back(g.x(0));
    if (sparse) given.push_back(g.x(last - 1));
    if (gradient_on_weights) results.push_back(g.dx(1));
    type = reducer == Reducer::Max ? "LengthsMaxWithMainInputAndForwardOutputGradient"
                                   : text("{}Lengths{}{}{}Gradient", sparse ? "Sparse" : "",
                                          gradient_on_weights && !sparse ? "" : "IndicesInGradient", reducer,
                                          gradient_on_weights ? "WithMainInput" : "");
  }
  g.emit(type, given, results, {});
  if (sparse) g.sparse_dx(0, g.x(last - 1), results[0]);
}

}  // namespace doppio::ops
