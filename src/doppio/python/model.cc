#include "doppio/exec/model.h"

#include <nanobind/stl/unique_ptr.h>

#include "doppio/python/arrays.h"
#include "doppio/python/values.h"

namespace doppio::python {
namespace {

std::unique_ptr<Model> load_model(const std::filesystem::path& net, const std::optional<std::filesystem::path>& init,
                                  nb::handle device, std::string_view precision, nb::handle outputs, bool strict,
                                  bool optimize, nb::handle weights,
                                  const std::optional<std::filesystem::path>& files) {
  ModelOptions options{device_from(device), parse_precision(precision), {}, strict, optimize, {}, files};
  ArrayCall call;
  if (std::filesystem::path path; nb::try_cast(weights, path)) {
    options.weights = without_gil([&] { return load_tensors(path); });
  } else if (!weights.is_none()) {
    options.weights = call.take_named(weights);
  }
  if (!outputs.is_none()) {
    options.outputs.emplace();
    for (const nb::handle name : nb::isinstance<nb::str>(outputs) ? nb::make_tuple(outputs) : nb::tuple(outputs)) {
      options.outputs->push_back(string_from(name));
    }
  }
  // NOLINTNEXTLINE(modernize-make-unique): a Model cannot move
  return call.run([&] { return std::unique_ptr<Model>(new Model(load(net, init.value_or(""), options))); });
}

nb::dict run_model(const Model& model, nb::handle inputs) {
  ArrayCall call;
  const NamedTensors tensors = call.take_named(inputs);
  return to_dict(call.run([&] { return model.run(tensors); }));
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model", "A predict net with its weights. Any number of threads may run it at once.")
      .def("run", run_model, "inputs"_a,
           "Takes a dict of any library's arrays, and returns a dict of tensors that the caller owns.")
      .def("explain", &Model::explain, nb::call_guard<GilReleased>(),
           "The steps and where they run, and the copies and memory of the last call.")
      .def_prop_ro("inputs", &Model::inputs, "The names that `run` must be given.")
      .def_prop_ro("outputs", &Model::outputs)
      .def_prop_ro("device", [](const Model& self) { return to_string(self.device()); });
  module.def(
      "load", load_model, "net"_a, "init"_a = nb::none(), "device"_a = "cpu", "precision"_a = "fp32",
      "outputs"_a = nb::none(), "strict"_a = false, "optimize"_a = true, "weights"_a = nb::none(),
      "files"_a = nb::none(),
      "Loads a Caffe2 predict net and its init net, binary or text. `outputs` names the blobs to return, and\n"
      "`strict` refuses operators that would run on the host in a GPU model. Without `optimize` the operators run\n"
      "one by one, as the net has them. `weights` is a dict of arrays, a checkpoint database, or a\n"
      ".safetensors, .npz or .pkl file, and replaces the init net's. The nets touch files only in the folder `files`.");
}

}  // namespace doppio::python
