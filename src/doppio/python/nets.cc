// Work on Caffe2's serialized messages that needs no workspace.
#include "doppio/exec/infer_types.h"
#include "doppio/formats/caffe2.h"
#include "doppio/formats/messages.h"
#include "doppio/formats/tensor_proto.h"
#include "doppio/graph/gradients.h"
#include "doppio/python/values.h"

namespace doppio::python {
namespace {

using Names = std::vector<std::string>;

/// In Python a gradient is None, a name, or (indices, values).
GradientBlobs gradient_from(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<nb::tuple>(object)) return {string_from(object[1]), string_from(object[0])};
  return {string_from(object), ""};
}

nb::object to_python(const GradientBlobs& blobs) {
  if (blobs.values.empty()) return nb::none();
  return blobs.indices.empty() ? nb::cast(blobs.values) : nb::make_tuple(blobs.indices, blobs.values);
}

nb::dict to_python(const Gradients& gradients) {
  nb::dict result;
  for (const auto& [name, blobs] : gradients) result[nb::cast(name)] = to_python(blobs);
  return result;
}

nb::tuple with_gradients(const nb::bytes& serialized, const nb::dict& seeds) {
  NetDef net = formats::parse_net(view_of(serialized));
  std::map<std::string, std::string> names;
  for (const auto [result, gradient] : seeds) names[string_from(result)] = gradient_from(gradient).values;
  const Gradients gradients = add_gradients(net, names);
  return nb::make_tuple(to_bytes(formats::serialize(net)), to_python(gradients));
}

std::optional<CustomGradient> ask(const nb::callable& rule, size_t position, const std::vector<GradientBlobs>& given) {
  nb::list gradients;
  for (const GradientBlobs& blobs : given) gradients.append(to_python(blobs));
  const nb::object answer = rule(position, gradients);
  if (answer.is_none()) return std::nullopt;
  CustomGradient made;
  for (auto& [inputs, outputs] : nb::cast<std::vector<std::pair<Names, Names>>>(answer[0]))
    made.operators.push_back({"", std::move(inputs), std::move(outputs)});
  for (const nb::handle gradient : nb::object(answer[1])) made.gradients.push_back(gradient_from(gradient));
  return made;
}

nb::tuple backward_operators(const nb::bytes& net, const nb::dict& seeds, const nb::callable& rule) {
  constexpr const char* kKinds[] = {"keep", "glue", "rule", "custom"};
  Gradients given;
  for (const auto [result, gradient] : seeds) given[string_from(result)] = gradient_from(gradient);
  BackwardPass pass = backward_pass(formats::parse_net(view_of(net)), given,
                                    [&](size_t position, const auto& outputs) { return ask(rule, position, outputs); });
  NetDef added;
  nb::list origins;
  for (auto& [op, kind, origin] : pass.operators) {
    added.operators.push_back(std::move(op));
    origins.append(nb::make_tuple(kKinds[kind], origin));
  }
  return nb::make_tuple(to_bytes(formats::serialize(added)), origins, to_python(pass.gradients));
}

nb::tuple infer(const std::vector<nb::bytes>& nets, const nb::dict& blobs) {
  TypeInference inference;
  for (const auto [name, known] : blobs) {
    if (nb::isinstance<Tensor>(known)) {
      inference.give(string_from(name), nb::cast<Tensor>(known));
    } else {
      inference.give(string_from(name), dims_from(known[0]), optional_dtype_from(known[1]));
    }
  }
  for (const nb::bytes& net : nets) inference.add(formats::parse_net(view_of(net)));
  nb::dict types;
  for (const auto& [name, type] : inference.types())
    types[nb::cast(name)] = nb::make_tuple(to_tuple(type.shape), to_string(type.dtype));
  return nb::make_tuple(types, inference.errors());
}

}  // namespace

void bind_nets(nb::module_& module) {
  module.def("message_descriptors", [] { return to_bytes(formats::message_descriptors()); });
  module.def("net_name", [](const nb::bytes& net) { return formats::parse_net(view_of(net)).name; });
  module.def("dtype_of_number", [](int64_t number) { return to_string(formats::dtype_from_number(number)); });
  module.def("parse_tensors", [](const nb::bytes& tensors) { return formats::parse_tensors(view_of(tensors)); });
  module.def("serialize_tensors",
             [](const std::vector<Tensor>& tensors) { return to_bytes(formats::serialize_tensors(tensors)); });
  module.def("with_gradients", with_gradients);
  module.def("backward_operators", backward_operators);
  module.def("infer_types", infer);
}

}  // namespace doppio::python
