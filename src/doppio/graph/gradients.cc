#include "doppio/graph/gradients.h"

#include <ranges>
#include <set>

#include "doppio/graph/graph.h"
#include "doppio/ops/registry.h"

namespace doppio {
namespace {

using graph::ValueId;

class Backward final : public Gradient {
 public:
  explicit Backward(const NetDef& net)
      : graph_(std::make_shared<const NetDef>(net), operators()),
        parts_(graph_.values.size()),
        uses_(graph_.values.size()),
        producers_(graph_.values.size()) {
    for (ValueId id = 0; id < graph_.values.size(); ++id) first_values_.try_emplace(graph_.values[id].name, id);
    for (const graph::Node& node : graph_.nodes) {
      for (const ValueId id : node.inputs) ++uses_[id];
      for (const ValueId id : node.outputs) producers_[id] = node.position;
    }
  }

  void seed(const std::string& name, const std::string& gradient) {
    const auto found = graph_.final_values.find(name);
    require(found != graph_.final_values.end(), "\"{}\" is not a blob of the net", name);
    const ValueId id = found->second;
    device_option_ = producers_[id] ? graph_.net->operators[*producers_[id]].device_option : DeviceOption();
    ++uses_[id];
    given_.insert(gradient);
    gradient.empty() ? fill_like(id, 1, new_part(id)) : parts_[id].push_back({gradient, ""});
  }

  std::map<std::string, GradientBlobs> run() {
    for (const graph::Node& node : graph_.nodes | std::views::reverse) {
      if (std::ranges::all_of(node.outputs, [&](ValueId id) { return parts_[id].empty(); })) continue;
      node_ = &node;
      device_option_ = forward().device_option;
      try {
        for (const ValueId id : node.outputs) accumulate(id);
        const std::unique_ptr<Operator> op = operators().make(forward());
        op->schema().check_arity();
        op->gradient(*this);
      } catch (const std::exception&) {
        rethrow_at(label_of(*graph_.net, node.position));
      }
    }
    std::map<std::string, GradientBlobs> gradients;
    for (const auto& [name, id] : first_values_) {
      if (!producers_[id]) accumulate(id);
      if (!parts_[id].empty()) gradients[name] = parts_[id][0];
    }
    return gradients;
  }

  /// The forward operators, with the values to keep named as they appear, and then the backward ones.
  std::vector<OperatorDef> all_operators() const {
    std::multimap<size_t, OperatorDef> before;
    for (const auto& [id, name] : kept_) {
      const graph::Value& value = graph_.values[id];
      const DeviceOption option = graph_.net->operators[producers_[id].value_or(0)].device_option;
      before.emplace(producers_[id] ? *producers_[id] + 1 : 0,
                     OperatorDef{"StopGradient", {value.name}, {name}, {}, option});
    }
    std::vector<OperatorDef> all;
    for (size_t i = 0; i < graph_.net->operators.size(); ++i) {
      for (auto [keep, end] = before.equal_range(i); keep != end; ++keep) all.push_back(keep->second);
      all.push_back(graph_.net->operators[i]);
    }
    all.insert(all.end(), emitted_.begin(), emitted_.end());
    return all;
  }

  const OperatorDef& forward() const override { return *node_->op; }
  std::string x(size_t input) override { return value(node_->inputs.at(input)); }
  std::string y(size_t output) override { return value(node_->outputs.at(output)); }
  std::string dx(size_t input) override { return new_part(node_->inputs.at(input)); }
  std::string temporary() override { return unused(text("_gradient_{}", temporaries_++)); }

  std::string dy(size_t output) override {
    const ValueId id = node_->outputs.at(output);
    if (!parts_[id].empty()) return dense(id, parts_[id][0]);
    std::string zeros = temporary();
    fill_like(id, 0, zeros);
    return zeros;
  }

  void sparse_dx(size_t input, std::string indices, std::string values) override {
    parts_[node_->inputs.at(input)].push_back({std::move(values), std::move(indices)});
  }

  void emit(std::string type, Names inputs, Names outputs, Arguments arguments) override {
    emitted_.push_back({std::move(type), std::move(inputs), std::move(outputs), std::move(arguments), device_option_});
  }

 private:
  std::string unused(std::string name) const {
    while (first_values_.contains(name) || given_.contains(name)) name += '_';
    return name;
  }

  std::string value(ValueId id) {
    const std::string& name = graph_.values[id].name;
    if (graph_.final_values.at(name) == id) return name;
    return kept_.try_emplace(id, unused(text("_{}_kept_{}", name, id))).first->second;
  }

  /// As in Caffe2, X_grad is the gradient of X's first value.
  std::string total_name(ValueId id) const {
    const std::string& name = graph_.values[id].name;
    return unused(first_values_.at(name) == id ? name + "_grad" : text("_{}_grad_{}", name, id));
  }

  std::string new_part(ValueId id) {
    const bool whole = uses_[id] == 1 && parts_[id].empty();
    return parts_[id].emplace_back(GradientBlobs{whole ? total_name(id) : temporary(), ""}).values;
  }

  void fill_like(ValueId id, double number, const std::string& name) {
    emit("ConstantFill", {value(id)}, {name}, {{"value", number}, {"dtype_of_input", 1}});
  }

  std::string dense(ValueId id, const GradientBlobs& part) {
    if (part.indices.empty()) return part.values;
    std::string name = temporary();
    emit("SparseToDense", {part.indices, part.values, value(id)}, {name}, {});
    return name;
  }

  /// Leaves one part. It stays sparse only if all were.
  void accumulate(ValueId id) {
    std::vector<GradientBlobs>& parts = parts_[id];
    const bool sparse = std::ranges::none_of(parts, [](const GradientBlobs& part) { return part.indices.empty(); });
    const std::string total = total_name(id);
    if (parts.empty() || (parts.size() == 1 && (sparse || parts[0].values == total))) return;
    Names values;
    Names indices;
    for (const GradientBlobs& part : parts) {
      values.push_back(sparse ? temporary() : dense(id, part));
      if (!sparse) continue;
      // Indices of any shape become one list, so that the parts join.
      indices.push_back(temporary());
      emit("FlattenSparse", {part.indices, part.values}, {indices.back(), values.back()}, {});
    }
    parts = {sparse ? GradientBlobs{unused(total + "_values"), unused(total + "_indices")} : GradientBlobs{total, ""}};
    if (!sparse) return emit(values.size() == 1 ? "StopGradient" : "Sum", values, {total}, {});
    emit("Concat", values, {parts[0].values, temporary()}, {{"axis", 0}});
    emit("Concat", indices, {parts[0].indices, temporary()}, {{"axis", 0}});
  }

  graph::Graph graph_;
  std::map<std::string, ValueId> first_values_;
  std::set<std::string> given_;
  std::vector<std::vector<GradientBlobs>> parts_;
  std::vector<size_t> uses_;
  std::vector<std::optional<size_t>> producers_;
  std::map<ValueId, std::string> kept_;
  std::vector<OperatorDef> emitted_;
  const graph::Node* node_ = nullptr;
  DeviceOption device_option_;
  size_t temporaries_ = 0;
};

}  // namespace

std::map<std::string, GradientBlobs> add_gradients(NetDef& net, const std::map<std::string, std::string>& seeds) {
  Backward backward(net);
  for (const auto& [name, gradient] : seeds) backward.seed(name, gradient);
  std::map<std::string, GradientBlobs> gradients = backward.run();
  net.operators = backward.all_operators();
  return gradients;
}

}  // namespace doppio
