#include "doppio/exec/call.h"
#include "doppio/ops/registry.h"
#include "doppio/python/arrays.h"
#include "doppio/python/values.h"

namespace doppio::python {
namespace {

bool is_text(nb::handle value) { return nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value); }

template <class Read>
auto list_from(nb::handle items, const Read& read) {
  std::vector<decltype(read(items))> values;
  for (const nb::handle item : items) values.push_back(read(item));
  return values;
}

Argument argument_from(nb::handle value) {
  if (nb::isinstance<nb::int_>(value) || nb::isinstance<nb::bool_>(value)) return integer_from(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (is_text(value)) return string_from(value);
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value))
    return argument_from(call_helper("plain_argument", value));
  if (nb::len(value) == 0) return {};
  if (is_text(value[0])) return list_from(value, string_from);
  bool integers = true;
  for (const nb::handle item : value) integers &= PyIndex_Check(item.ptr()) != 0;
  if (integers) return list_from(value, integer_from);
  return list_from(value, [](nb::handle item) { return static_cast<double>(nb::float_(item)); });
}

struct Request {
  Request(const std::string& type, const nb::args& arrays, const nb::kwargs& keywords) {
    for (const nb::handle array : arrays) {
      inputs.push_back(call.take(array));
      // As in NumPy, a Python float takes the dtype of the array beside it.
      if (PyFloat_CheckExact(array.ptr()) && is_floating(inputs[0].dtype()))
        inputs.back() = inputs.back().to(inputs[0].dtype());
    }
    for (const auto [key, value] : keywords) {
      const auto name = nb::cast<std::string>(key);
      try {
        if (!value.is_none()) take_keyword(name, value);
      } catch (const Error&) {
        rethrow_at(text("{}: attribute \"{}\"", type, name));
      }
    }
  }

  void take_keyword(const std::string& name, nb::handle value) {
    if (name == "device") {
      options.device = device_from(value);
    } else if (name == "outputs") {
      options.outputs = integer_from(value);
    } else if (name == "random_seed") {
      require(std::in_range<uint32_t>(integer_from(value)), "a seed must be from 0 to {}", UINT32_MAX);
      options.random_seed = integer_from(value);
    } else {
      arguments.emplace(name, argument_from(value));
    }
  }

  ArrayCall call;
  std::vector<Tensor> inputs;
  Arguments arguments;
  CallOptions options;
};

struct PythonOperator {
  std::string type;

  nb::object run(const nb::args& arrays, const nb::kwargs& keywords) const {
    Request request(type, arrays, keywords);
    // The request keeps the inputs, so that their Python owners are released with the GIL held.
    std::vector<Tensor> outputs =
        request.call.run([&] { return call(type, request.inputs, std::move(request.arguments), request.options); });
    return outputs.size() == 1 ? nb::cast(std::move(outputs[0])) : nb::tuple(nb::cast(std::move(outputs)));
  }

  nb::list infer(const nb::args& arrays, const nb::kwargs& keywords) const {
    Request request(type, arrays, keywords);
    nb::list types;
    for (const TensorType& output :
         request.call.run([&] { return infer_call(type, request.inputs, request.arguments, request.options); })) {
      types.append(nb::make_tuple(to_string(output.dtype), to_tuple(output.shape)));
    }
    return types;
  }
};

}  // namespace

void bind_operators(nb::module_& module) {
  nb::class_<PythonOperator>(module, "Operator", nb::dynamic_attr())
      .def(nb::init<std::string>())
      .def("__call__", &PythonOperator::run)
      .def("infer", &PythonOperator::infer, "The (dtype, shape) of each output, without running.")
      .def("__repr__", [](const PythonOperator& self) { return text("<doppio operator {}>", self.type); });
  module.def("operator_names", [] {
    std::vector<std::string> names;
    for (const auto& [name, entry] : operators().entries()) names.push_back(name);
    return names;
  });
  module.def("operator_reference", [](std::string_view name) { return reference_of(operators(), name); });
}

}  // namespace doppio::python
