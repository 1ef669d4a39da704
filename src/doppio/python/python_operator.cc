// Operators that are Python functions.
#include "doppio/base/interrupt.h"
#include "doppio/ops/registry.h"
#include "doppio/python/arguments.h"
#include "doppio/python/arrays.h"
#include "doppio/python/buffers.h"
#include "doppio/python/values.h"

#include <algorithm>

namespace doppio::python {
namespace {

/// What doppio._operator has read from the function's signature.
struct Signature {
  std::vector<std::string> inputs;
  size_t required_inputs;
  bool variadic;
  std::vector<std::pair<std::string, bool>> attributes;  // with whether each is required
  /// Without it there are as many as the definition names, and the function gets the keyword `blobs`: the names of
  /// the inputs and of the outputs.
  std::optional<size_t> outputs;
  std::vector<size_t> host_outputs;
  bool in_place;
  std::string gradient;
  /// Never released: the registry outlives the interpreter, and threads without the GIL destroy operators.
  nb::handle function;
};

class PythonOperator final : public Operator {
 public:
  PythonOperator(const OperatorDef* definition, std::shared_ptr<const Signature> signature)
      : Operator(definition),
        definition_(definition),
        signature_(std::move(signature)),
        values_(signature_->attributes.size()) {
    Schema& s = schema_to_fill().not_inferable().effect();
    for (size_t i = 0; i < signature_->inputs.size(); ++i) {
      s.input(signature_->inputs[i]).optional(i >= signature_->required_inputs).strided().of(AllTypes{});
    }
    if (signature_->variadic) s.repeated();
    for (size_t i = 0; i < signature_->outputs.value_or(s.output_count()); ++i) {
      s.output("result").view().of(AllTypes{});
      if (std::ranges::contains(signature_->host_outputs, i)) s.on_host();
      if (i == 0 && signature_->in_place) s.in_place();
    }
    for (size_t i = 0; i < values_.size(); ++i) {
      s.attribute(signature_->attributes[i].first, values_[i], "a keyword of the function");
      if (signature_->attributes[i].second) s.required();
    }
  }

  void infer(const Target&, Inputs, std::vector<TensorType>&) const override {}

  void run(Context& context, Inputs inputs, Outputs outputs) override {
    Tensor writable;
    if (signature_->in_place) writable = outputs[0].defined() ? outputs[0] : inputs[0]->clone();
    const kernels::Random::Words seed = context.random().words(0);
    const GilHeld gil;
    try {
      nb::list arrays;
      for (size_t i = 0; i < inputs.size(); ++i)
        arrays.append(to_numpy(i == 0 && writable.defined() ? writable : *inputs[i]));
      nb::dict keywords;
      for (size_t i = 0; i < values_.size(); ++i) {
        if (values_[i] != nullptr) keywords[signature_->attributes[i].first.c_str()] = to_python(*values_[i]);
      }
      if (!signature_->outputs) keywords["blobs"] = nb::make_tuple(definition_->inputs, definition_->outputs);
      const nb::object results =
          signature_->function(arrays, keywords, std::vector(std::begin(seed.word), std::end(seed.word)));
      for (size_t i = 0; i < outputs.size(); ++i) {
        // The function may keep what it returns, and change it later.
        outputs[i] = i == 0 && writable.defined() && results[0].is(arrays[0])
                         ? writable
                         : tensor_from(results[i]).clone_to(Device::cpu());
      }
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw Interrupted{std::current_exception()};
      if (error.matches(PyExc_MemoryError)) throw OutOfMemory(error.what());
      throw Error(error.what());
    }
  }

  bool has_gradient() const override { return !signature_->gradient.empty(); }
  void gradient(Gradient& g) const override {
    if (!has_gradient()) return Operator::gradient(g);
    Gradient::Names inputs = g.with_inputs({}, 0);
    for (size_t i = 0; i < g.output_count(); ++i) inputs.push_back(g.dy(i));
    Gradient::Names gradients;
    const size_t count = operators().sample(signature_->gradient)->schema().outputs().size();
    for (size_t i = 0; i < std::min(count, g.input_count()); ++i) gradients.push_back(g.dx(i));
    g.emit(signature_->gradient, inputs, gradients);
  }

 private:
  const OperatorDef* definition_;
  std::shared_ptr<const Signature> signature_;
  std::vector<const Argument*> values_;
};

void register_operator(std::string name, std::string doc, nb::object function, std::vector<std::string> inputs,
                       size_t required_inputs, bool variadic, std::vector<std::pair<std::string, bool>> attributes,
                       std::optional<size_t> outputs, std::vector<size_t> host_outputs, bool in_place,
                       std::string gradient) {
  const auto signature = std::make_shared<const Signature>(
      Signature{std::move(inputs), required_inputs, variadic, std::move(attributes), outputs, std::move(host_outputs),
                in_place, std::move(gradient), function.release()});
  const auto make = [signature](const OperatorDef* definition) {
    return std::make_unique<PythonOperator>(definition, signature);
  };
  operators().add(std::move(name), {std::move(doc), make, /*replaceable=*/true});
}

}  // namespace

void bind_python_operators(nb::module_& module) {
  module.def("register_operator", register_operator, "name"_a, "doc"_a, "function"_a, "inputs"_a, "required_inputs"_a,
             "variadic"_a, "attributes"_a, "outputs"_a.none(), "host_outputs"_a, "in_place"_a, "gradient"_a);
}

}  // namespace doppio::python
