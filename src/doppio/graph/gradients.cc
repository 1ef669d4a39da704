#include "doppio/graph/gradients.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include "doppio/graph/gradient_names.h"
#include "doppio/graph/graph.h"
#include "doppio/ops/registry.h"

namespace doppio {
namespace {

using graph::ValueId;

/// A term of a value's gradient.
struct Part : GradientBlobs {
  size_t origin;
  /// Whether its blob holds another value's gradient too.
  bool is_passed = false;
};

/// What the backward pass knows of a forward value. The numbers are positions in the net.
struct History {
  std::optional<size_t> producer;
  std::optional<size_t> first_reader;
  std::optional<size_t> overwriter;
  std::string kept_as;
  std::vector<Part> parts;
};

/// Whether no real number goes into its results, as with a reader or OneHot, so that there is nothing to derive by.
bool is_source(const Schema& schema) {
  const auto may_be_real = [&](size_t input) {
    const Port& port = schema.input_port(input);
    const DTypeSet dtypes = port.dtypes.value_or(schema.shared_dtypes());
    return !port.object && !port.shape_only && !port.on_host &&
           (dtypes.contains(DType::Float32) || dtypes.contains(DType::Float64) || dtypes.contains(DType::Float16));
  };
  return schema.bodies().empty() &&
         std::ranges::none_of(std::views::iota(size_t{0}, schema.input_count()), may_be_real);
}

class Backward final : public Gradient {
 public:
  Backward(const NetDef& net, const CustomRule& custom)
      : graph_({std::shared_ptr<void>(), &net}, operators()), custom_(custom), values_(graph_.values.size()) {
    for (const graph::Node& node : graph_.nodes | std::views::reverse) {
      for (const ValueId id : node.inputs) values_[id].first_reader = node.position;
      for (const ValueId id : node.outputs) values_[id].producer = node.position;
    }
    std::map<std::string_view, ValueId> latest;
    for (ValueId id = 0; id < values_.size(); ++id) {
      names_.reserve(name_of(id));
      const auto [before, is_first] = latest.try_emplace(name_of(id), id);
      if (!is_first) values_[std::exchange(before->second, id)].overwriter = values_[id].producer;
    }
  }

  void seed(const std::string& name, GradientBlobs gradient) {
    const auto found = graph_.final_values.find(name);
    require(found != graph_.final_values.end(), "\"{}\" is not a blob of the net", name);
    History& result = values_[found->second];
    position_ = result.producer.value_or(result.first_reader.value_or(0));
    if (gradient.values.empty()) {
      gradient.values = filled_like(found->second, 1, name + "_autogen_grad");
    } else {
      names_.reserve(gradient.values);
      names_.reserve(gradient.indices);
    }
    result.parts.push_back({gradient, position_});
  }

  BackwardPass run() && {
    for (const graph::Node& node : graph_.nodes | std::views::reverse) {
      position_ = node.position;
      try {
        if (std::ranges::any_of(node.outputs, [&](ValueId id) { return !values_[id].parts.empty(); })) differentiate();
      } catch (const Error&) {
        rethrow_at(label_of(*graph_.net, node.position));
      }
      for (const ValueId id : node.inputs) {
        if (values_[id].first_reader == node.position) accumulate(id);
      }
    }
    std::set<std::string_view> used;
    for (ValueId id = 0; id < values_.size(); ++id) {
      const History& value = values_[id];
      const bool is_first_used = (value.first_reader || !value.parts.empty()) && used.insert(name_of(id)).second;
      if (is_first_used && !value.parts.empty()) pass_.gradients[name_of(id)] = value.parts[0];
    }
    names_.resolve(pass_);
    return std::move(pass_);
  }

  const OperatorDef& forward() const override { return *node().op; }
  std::string x(size_t input) override { return value(node().inputs.at(input)); }
  std::string y(size_t output) override { return value(node().outputs.at(output)); }

  std::string dx(size_t input) override {
    const ValueId id = node().inputs.at(input);
    std::vector<Part>& parts = values_[id].parts;
    const std::string name = names_.placeholder(gradient_name(id));
    targets_[name] = {id, parts.size()};
    return parts.emplace_back(Part{{name, ""}, position_}).values;
  }

  std::string dy(size_t output) override {
    const ValueId id = node().outputs.at(output);
    return values_[id].parts.empty() ? filled_like(id, 0, gradient_name(id)) : dense(id, values_[id].parts[0]);
  }

  std::string temporary() override {
    return names_.placeholder(text("{}_grad_step_{}", name_of(node().outputs.at(0)), temporaries_++));
  }

  void sparse_dx(size_t input, std::string indices, std::string values) override {
    const ValueId id = node().inputs.at(input);
    // The values are either computed for this input, or are an output's gradient as it is.
    const auto holds_values = [&](ValueId output) {
      return !values_[output].parts.empty() && values_[output].parts[0].values == values;
    };
    if (graph::GradientNames::is_placeholder(values) && std::ranges::none_of(node().outputs, holds_values))
      names_.set_wish(values, gradient_name(id) + "_values");
    values_[id].parts.push_back({{std::move(values), std::move(indices)}, position_});
  }

  void emit(std::string type, Names inputs, Names outputs, Arguments arguments) override {
    if (type == "StopGradient" && try_passing(inputs.at(0), outputs.at(0))) return;
    add(AddedOperator::Rule, position_, {std::move(type), std::move(inputs), std::move(outputs), std::move(arguments)});
  }

 private:
  const graph::Node& node() const { return graph_.nodes[position_]; }
  const std::string& name_of(ValueId id) const { return graph_.values[id].name; }
  std::string gradient_name(ValueId id) const { return name_of(id) + "_grad"; }

  void add(AddedOperator::Kind kind, size_t origin, OperatorDef op) {
    if (origin < graph_.nodes.size()) op.device_option = graph_.net->operators[origin].device_option;
    pass_.operators.push_back({std::move(op), kind, origin});
  }

  /// Adds an operator that computes a new value.
  std::string glue(size_t origin, OperatorDef op, std::string wish) {
    op.outputs = {names_.placeholder(std::move(wish))};
    add(AddedOperator::Glue, origin, std::move(op));
    return pass_.operators.back().op.outputs[0];
  }

  std::string filled_like(ValueId id, double number, std::string wish) {
    return glue(position_, {"ConstantFill", {value(id)}, {}, {{"value", number}, {"dtype_of_input", 1}}},
                std::move(wish));
  }

  std::string value(ValueId id) {
    History& history = values_[id];
    if (!history.overwriter) return name_of(id);
    if (history.kept_as.empty()) {
      history.kept_as = names_.reserve_like(name_of(id) + "_kept");
      add(AddedOperator::Keep, *history.overwriter, {"StopGradient", {name_of(id)}, {history.kept_as}});
    }
    return history.kept_as;
  }

  std::string dense(ValueId id, const Part& part) {
    if (part.indices.empty()) return part.values;
    return glue(part.origin, {"SparseToDense", {part.indices, part.values, value(id)}}, gradient_name(id));
  }

  /// The terms of a sum, and what an identity overwrites, take the result's gradient with no operator between.
  bool try_passing(const std::string& gradient, const std::string& target) {
    if (input_count() == 1 && forward().inputs != forward().outputs) return false;
    const auto found = targets_.find(target);
    if (found == targets_.end()) return false;
    const auto [id, index] = found->second;
    values_[id].parts[index] = {{gradient, ""}, position_, true};
    return true;
  }

  void differentiate() {
    targets_.clear();
    const bool is_built_in = operators().has(forward().type) && operators().sample(forward().type)->has_gradient();
    if (!is_built_in && custom_ && try_custom()) return;
    const std::unique_ptr<Operator> op = operators().make(forward());
    op->schema().check_arity();
    if (op->has_gradient() || !is_source(op->schema())) op->gradient(*this);
  }

  bool try_custom() {
    // What each name means to the rule. An operator that writes one name twice gives it two values.
    std::map<std::string, std::deque<std::string>> meanings;
    const auto show = [&](const std::string& blob) {
      if (blob.empty()) return blob;
      std::string name = names_.wish_of(blob);
      const auto means_another = [&] {
        if (meanings.contains(name)) return meanings[name][0] != blob;
        return name != blob &&
               (std::ranges::contains(forward().inputs, name) || std::ranges::contains(forward().outputs, name));
      };
      while (means_another()) name += '_';
      meanings[name] = {blob};
      return name;
    };
    const auto meaning = [&](const std::string& name) {
      if (name.empty()) return name;
      if (const auto found = meanings.find(name); found != meanings.end()) {
        std::string blob = found->second.front();
        if (found->second.size() > 1) found->second.pop_front();
        return blob;
      }
      for (const auto* ids : {&node().outputs, &node().inputs}) {
        const auto id = std::ranges::find(*ids, name, [&](ValueId each) { return name_of(each); });
        if (id != ids->end()) return value(*id);
      }
      fail("its gradient reads \"{}\", which is neither a blob of the operator nor made by the gradient", name);
    };

    std::vector<GradientBlobs> given(output_count());
    for (size_t i = 0; i < given.size(); ++i) {
      const std::vector<Part>& parts = values_[node().outputs[i]].parts;
      if (!parts.empty()) given[i] = {show(parts[0].values), show(parts[0].indices)};
    }
    std::optional<CustomGradient> made = custom_(position_, given);
    if (!made) return false;
    require(made->gradients.size() == input_count(), "its gradient has {} results for {} inputs",
            made->gradients.size(), input_count());
    for (OperatorDef& op : made->operators) {
      for (std::string& name : op.inputs) name = meaning(name);
      for (const std::string& name : op.outputs) meanings.erase(name);
      for (std::string& name : op.outputs) name = meanings[name].emplace_back(names_.placeholder(name));
      add(AddedOperator::Custom, position_, std::move(op));
    }
    for (size_t i = 0; i < input_count(); ++i) {
      const auto& [values, indices] = made->gradients[i];
      if (!values.empty()) values_[node().inputs[i]].parts.push_back({{meaning(values), meaning(indices)}, position_});
    }
    return true;
  }

  GradientBlobs joined(const std::vector<Part>& parts, const std::string& total) {
    Names indices;
    Names values;
    for (const Part& part : parts) {
      // Indices of any shape become one list, so that the parts join.
      indices.push_back(names_.placeholder(total + "_flat_indices"));
      values.push_back(names_.placeholder(total + "_flat_values"));
      add(AddedOperator::Glue, part.origin,
          {"FlattenSparse", {part.indices, part.values}, {indices.back(), values.back()}});
    }
    GradientBlobs result;
    result.indices = glue(parts[0].origin, {"Concat", indices, {}, {{"axis", 0}}}, total + "_indices_concat");
    result.values = glue(parts[0].origin, {"Concat", values, {}, {{"axis", 0}}}, total + "_values_concat");
    return result;
  }

  /// Leaves one part. It stays sparse only if all were.
  void accumulate(ValueId id) {
    std::vector<Part>& parts = values_[id].parts;
    if (parts.empty()) return;
    const size_t origin = parts[0].origin;
    const std::string total = gradient_name(id);
    const bool sparse = std::ranges::none_of(parts, [](const Part& part) { return part.indices.empty(); });
    if (parts.size() == 1) {
      // Optimisers overwrite the gradients of parameters, so no two may share a blob.
      const Part part = parts[0];
      if (!values_[id].producer && (part.is_passed || !of_parameters_.insert(part.values).second)) {
        const std::string own = glue(origin, {"StopGradient", {part.values}}, sparse ? total + "_values" : total);
        parts = {{{own, part.indices}, origin}};
      }
    } else if (sparse) {
      parts = {{joined(parts, total), origin}};
    } else {
      Names terms;
      for (const Part& part : parts) terms.push_back(dense(id, part));
      // The sum is made in place, in its first term.
      std::ranges::stable_partition(terms, [&](const std::string& term) { return names_.wish_of(term) == total; });
      parts = {{{glue(origin, {"Sum", terms}, total), ""}, origin}};
    }
  }

  graph::Graph graph_;
  const CustomRule& custom_;
  std::vector<History> values_;
  graph::GradientNames names_;
  /// For each name that `dx` gave the present rule, its value and the index of its part.
  std::map<std::string, std::pair<ValueId, size_t>> targets_;
  /// The blobs that hold the gradient, or its sparse values, of something that the net does not compute.
  std::set<std::string> of_parameters_;
  BackwardPass pass_;
  size_t position_ = 0;
  size_t temporaries_ = 0;
};

}  // namespace

BackwardPass backward_pass(const NetDef& net, const Gradients& seeds, const CustomRule& custom) {
  Backward backward(net, custom);
  for (const auto& [name, gradient] : seeds) backward.seed(name, gradient);
  return std::move(backward).run();
}

Gradients add_gradients(NetDef& net, const std::map<std::string, std::string>& seeds) {
  Gradients dense;
  for (const auto& [name, gradient] : seeds) dense[name].values = gradient;
  BackwardPass pass = backward_pass(net, dense);
  std::vector<std::vector<OperatorDef>> before(net.operators.size() + 1);
  for (auto& [op, kind, origin] : pass.operators)
    (kind == AddedOperator::Keep ? before[origin] : before.back()).push_back(std::move(op));
  std::vector<OperatorDef> all;
  for (size_t i = 0; i < before.size(); ++i) {
    std::ranges::move(before[i], std::back_inserter(all));
    if (i < net.operators.size()) all.push_back(std::move(net.operators[i]));
  }
  net.operators = std::move(all);
  return std::move(pass.gradients);
}

}  // namespace doppio
