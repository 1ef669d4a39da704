#include <nanobind/stl/unique_ptr.h>
#include "doppio/exec/call.h"
#include "doppio/formats/db/reader.h"
#include "doppio/op/reference.h"
#include "doppio/ops/plugin.h"
#include "doppio/python/arguments.h"
#include "doppio/python/arrays.h"
#include "doppio/python/values.h"
#include "doppio/video/record.h"

namespace doppio::python {
namespace {

/// All of a call but its inputs' values.
struct Settings {
  size_t inputs = 0;
  Arguments arguments;
  CallOptions options;

  void take(const std::string& name, nb::handle value) {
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

  bool operator==(const Settings& other) const {
    // With == alone, -0.0 would pass for 0.0.
    const auto has_no_floats = [](const auto& entry) {
      return !std::holds_alternative<double>(entry.second) &&
             !std::holds_alternative<std::vector<double>>(entry.second);
    };
    return inputs == other.inputs && options.device == other.options.device &&
           options.outputs == other.options.outputs && arguments == other.arguments &&
           std::ranges::all_of(arguments, has_no_floats);
  }
};

struct Request {
  Request(const std::string& type, const nb::args& arrays, const nb::kwargs& keywords) {
    inputs.reserve(arrays.size());
    for (const nb::handle array : arrays) {
      if (nb::isinstance<Blob>(array)) {
        inputs.push_back(nb::cast<const Blob&>(array));
        continue;
      }
      inputs.emplace_back(call.take(array));
      // As in NumPy, a Python float takes the dtype of the array beside it.
      if (PyFloat_CheckExact(array.ptr()) && inputs[0].holds_tensor() && is_floating(inputs[0].tensor().dtype())) {
        inputs.back() = inputs.back().tensor().to(inputs[0].tensor().dtype());
      }
    }
    for (const auto [key, value] : keywords) {
      const auto name = nb::cast<std::string>(key);
      try {
        if (!value.is_none()) settings.take(name, value);
      } catch (const Error&) {
        rethrow_at(text("{}: attribute \"{}\"", type, name));
      }
    }
    settings.inputs = inputs.size();
    if (!settings.options.device) settings.options.device = default_device(type, inputs);
  }

  std::unique_ptr<Callable> build(const std::string& type) const {
    return std::make_unique<Callable>(type, inputs.size(), settings.arguments, settings.options);
  }

  ArrayCall call;
  std::vector<Blob> inputs;
  Settings settings;
};

nb::object to_python(Blob&& blob) {
  return blob.holds_tensor() ? nb::cast(blob.tensor(), nb::rv_policy::copy) : nb::cast(std::move(blob));
}

nb::object to_python(std::vector<Blob>&& outputs) {
  if (outputs.size() <= 1) return outputs.empty() ? nb::none() : to_python(std::move(outputs[0]));
  nb::list results;
  for (Blob& output : outputs) results.append(to_python(std::move(output)));
  return nb::tuple(results);
}

/// An operator with its inputs, which keeps its state from call to call.
class BoundOperator {
 public:
  BoundOperator(std::unique_ptr<Callable> callable, std::vector<Blob> inputs)
      : callable_(std::move(callable)), inputs_(std::move(inputs)) {}

  nb::object run() {
    return to_python(without_gil([&] {
      const std::scoped_lock lock(mutex_);
      return callable_->run(inputs_);
    }));
  }

 private:
  std::mutex mutex_;
  std::unique_ptr<Callable> callable_;
  std::vector<Blob> inputs_;
};

class OperatorFunction {
 public:
  explicit OperatorFunction(std::string type)
      : type_(std::move(type)), reusable_(!operators().sample(type_)->schema().has_effect()) {}

  nb::object run(const nb::args& arrays, const nb::kwargs& keywords) {
    Request request(type_, arrays, keywords);
    // The last call's operator serves again if it was built alike. A seed starts its numbers anew, so needs a new one.
    const bool keep = reusable_ && !request.settings.options.random_seed;
    std::unique_ptr<Callable> callable =
        keep && last_ && last_settings_ == request.settings ? std::move(last_) : request.build(type_);
    std::vector<Blob> outputs = request.call.run([&] { return callable->run(request.inputs); });
    if (keep) {
      last_ = std::move(callable);
      last_settings_ = std::move(request.settings);
    }
    return to_python(std::move(outputs));
  }

  std::unique_ptr<BoundOperator> bind(const nb::args& arrays, const nb::kwargs& keywords) const {
    const Request request(type_, arrays, keywords);
    return std::make_unique<BoundOperator>(request.build(type_), request.inputs);
  }

  nb::list infer(const nb::args& arrays, const nb::kwargs& keywords) const {
    const Request request(type_, arrays, keywords);
    nb::list types;
    for (const TensorType& output : request.call.run([&] { return request.build(type_)->infer(request.inputs); })) {
      types.append(nb::make_tuple(to_string(output.dtype), to_tuple(output.shape)));
    }
    return types;
  }

  const std::string& type() const { return type_; }

 private:
  std::string type_;
  bool reusable_;
  // Guarded by the GIL. A running call has taken `last_` away.
  std::unique_ptr<Callable> last_;
  Settings last_settings_;
};

/// A reader that goes once through records of these videos.
Blob video_reader(const std::vector<nb::bytes>& paths, const std::vector<std::vector<int32_t>>& labels,
                  const std::vector<int64_t>& ids) {
  std::vector<formats::Record> records;
  records.reserve(paths.size());
  for (size_t i = 0; i < paths.size(); ++i)
    records.push_back({text("{}", ids.at(i)), video::encode_record(string_from(paths[i]), labels.at(i), {}, ids[i])});
  Blob reader;
  reader.emplace<formats::Reader>(std::move(records));
  return reader;
}

}  // namespace

void bind_operators(nb::module_& module) {
  nb::class_<Blob>(module, "Object", "What an operator makes that is not a tensor, such as a mutex.")
      .def("__repr__", [](const Blob& self) { return text("<doppio object {}>", self); });
  nb::class_<BoundOperator>(module, "BoundOperator").def("__call__", &BoundOperator::run);
  nb::class_<OperatorFunction>(module, "Operator", nb::dynamic_attr())
      .def(nb::init<std::string>())
      .def("__call__", &OperatorFunction::run)
      .def("bind", &OperatorFunction::bind,
           "A function that runs it on these inputs, and keeps its state between calls.")
      .def("infer", &OperatorFunction::infer,
           "The (dtype, shape) of each output, without running. Where the data decides, a bound.")
      .def("__repr__", [](const OperatorFunction& self) { return text("<doppio operator {}>", self.type()); });
  module.def("operator_names", [] { return operators().names(); });
  module.def("has_operator", [](std::string_view name) { return operators().has(name); });
  module.def("operator_reference", [](std::string_view name) { return reference_of(operators(), name); });
  module.def("video_reader", video_reader);
  module.def("load_library", load_library, "path"_a, nb::call_guard<GilReleased>(),
             "Adds the operators of a C++ plug-in.");
}

}  // namespace doppio::python
