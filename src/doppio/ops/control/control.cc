// Operators that run nets. Their bodies are built once.
#include <set>

#include "doppio/base/interrupt.h"
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/tensor/copy.h"

namespace doppio::ops {
namespace {

template <class T>
T only_value(const Tensor& tensor, std::string_view what) {
  require(tensor.count() == 1 && tensor.dtype() != DType::String && !is_floating(tensor.dtype()),
          "{} must be one bool or integer, got {}", what, tensor);
  return tensor.to_vector<T>()[0];
}

bool holds(const Blob& condition) { return only_value<bool>(condition.stored_tensor(), "the condition"); }

/// The inputs after the first, and the outputs, only tell readers of the net what the bodies touch.
void describe_by_name(Schema& s, std::string_view first) {
  s.not_inferable()
      .input(first)
      .object()
      .input("reads")
      .optional()
      .repeated()
      .object()
      .output("writes")
      .optional()
      .repeated()
      .object();
}

struct If {
  static constexpr auto doc = "Runs one of two nets on the blobs around it.";
  Body then_net{Body::Shared};
  Body else_net{Body::Shared};

  void describe(Schema& s) {
    describe_by_name(s, "condition");
    s.attribute("then_net", then_net, "runs if the condition holds").required();
    s.attribute("else_net", else_net, "runs if it does not");
  }
  void prepare(const Scope& scope) {
    scope.build(then_net, scope.workspace);
    scope.build(else_net, scope.workspace);
  }
  void run(Context& ctx) const {
    const Body& chosen = holds(ctx.input_blob(0)) ? then_net : else_net;
    if (chosen.run) chosen.run();
  }
};

struct While {
  static constexpr auto doc = "Runs a net on the blobs around it, as long as the condition holds.";
  Body cond_net{Body::SharedFirst};
  Body loop_net{Body::Shared};

  void describe(Schema& s) {
    describe_by_name(s, "condition");
    s.attribute("cond_net", cond_net, "runs before each look at the condition");
    s.attribute("loop_net", loop_net, "the body").required();
  }
  void prepare(const Scope& scope) {
    scope.build(cond_net, scope.workspace);
    scope.build(loop_net, scope.workspace);
  }
  void run(Context& ctx) const {
    for (;; loop_net.run()) {
      poll_interrupt();
      if (cond_net.run) cond_net.run();
      if (!holds(ctx.input_blob(0))) return;
    }
  }
};

struct Do {
  static constexpr auto doc =
      "Runs a net in a workspace of its own, where some names stand for the operator's inputs and outputs. "
      "The last input and the last output are a blob from CreateScope.";
  Body net{Body::Isolated};
  std::vector<std::string> inner_blobs;
  std::vector<int64_t> outer_indices;
  Workspace inner;

  void describe(Schema& s) {
    s.not_inferable().input("inputs").repeated().object().output("outputs").repeated().object();
    s.attribute("net", net, "the body").required();
    s.attribute("inner_blobs", inner_blobs, "names in the body");
    s.attribute("outer_blobs_idx", outer_indices,
                "for each, a position among the inputs and then the outputs, without the scope")
        .at_least(0);
    require(inner_blobs.size() == outer_indices.size(), "there are {} inner blobs for {} outer ones",
            inner_blobs.size(), outer_indices.size());
    require(std::set(inner_blobs.begin(), inner_blobs.end()).size() == inner_blobs.size(),
            "an inner blob is bound twice");
  }
  void prepare(const Scope& scope) {
    const OperatorDef& op = scope.definition;
    std::vector<std::string> outer(op.inputs.begin(), op.inputs.end() - 1);
    outer.insert(outer.end(), op.outputs.begin(), op.outputs.end() - 1);
    for (size_t i = 0; i < inner_blobs.size(); ++i) {
      require(outer_indices[i] < std::ssize(outer), "outer blob {} is out of range for {}", outer_indices[i],
              outer.size());
      inner.link(inner_blobs[i], scope.workspace.find(outer[outer_indices[i]]));
    }
    scope.build(net, inner);
  }
  void run() const { net.run(); }
};

/// The values that one scan output had in each iteration.
class Scan {
 public:
  void add(const Tensor& step, Device device) {
    constexpr double kGrowthPct = 100;
    const Tensor rows = step.rank() > 0 && step.size(0) == 1 ? step : step.unsqueeze(0);
    if (!all_.defined()) {
      shape_ = step.shape();
      all_ = rows.clone_to(step.dtype() == DType::String ? Device::cpu() : device);
      return;
    }
    require(step.shape() == shape_ && step.dtype() == all_.dtype(), "a scan output changed from {}{} to {}",
            all_.dtype(), shape_, step);
    all_.extend(1, kGrowthPct);
    copy(all_.slice(0, all_.size(0) - 1, 1), rows);
  }
  Tensor result(Device device) const { return all_.defined() ? all_ : Tensor::empty({0}, DType::Int32, device); }

 private:
  Dims shape_;
  Tensor all_;
};

struct ONNXWhile {
  static constexpr auto doc =
      "A loop whose body maps (iteration, condition, carried...) to (condition, carried..., scans...). It gives the "
      "last carried values, then each scan's values: joined on axis 0 if that has size 1, and otherwise on a new one. "
      "With no iterations a scan is an empty int32 vector. Inputs past the carried ones are ignored.";
  Body body{Body::Nested};
  bool has_trip_count = false;
  bool has_cond = false;
  int64_t carried = -1;
  std::unique_ptr<Workspace> inner;
  std::vector<Blob*> parameters;
  std::vector<std::shared_ptr<Blob>> results;

  void describe(Schema& s) {
    s.attribute("body", body, "the body, with external inputs and outputs").required();
    s.attribute("has_trip_count", has_trip_count, "stop after max_trips iterations");
    s.attribute("has_cond", has_cond, "stop when the condition fails");
    s.attribute("num_loop_carried_deps", carried,
                "how many values are carried; all the inputs after the first two if -1")
        .at_least(-1);
    s.not_inferable()
        .input("max_trips")
        .object()
        .input("condition")
        .object()
        .input("carried")
        .optional()
        .repeated()
        .object();
    if (s.documenting()) return (void)s.output("carried_then_scans").optional().repeated();
    const int64_t given = static_cast<int64_t>(s.input_count()) - 2;
    if (carried < 0) carried = given;
    require(carried >= 0 && carried <= given, "it needs max_trips, a condition and the carried values as inputs");
    require(
        std::ssize(body.net->external_inputs) >= carried + 2 && std::ssize(body.net->external_outputs) >= carried + 1,
        "the body must take an iteration, a condition and {0} carried values, and give a condition and {0} values",
        carried);
    s.output("carried_then_scans").repeated(body.net->external_outputs.size() - 1).view();
  }

  void prepare(const Scope& scope) {
    inner = std::make_unique<Workspace>(&scope.workspace);
    for (int64_t i = 0; i < carried + 2; ++i) parameters.push_back(&inner->create_local(body.net->external_inputs[i]));
    scope.build(body, *inner);
    for (const std::string& name : body.net->external_outputs) {
      results.push_back(inner->find(name));
      require(results.back() != nullptr, "the body does not make its output \"{}\"", name);
    }
  }

  void run(Context& ctx, Outputs outputs) const {
    const int64_t trips =
        has_trip_count ? only_value<int64_t>(ctx.input_blob(0).stored_tensor(), "max_trips") : INT64_MAX;
    std::vector<Blob> state;  // the condition, then the carried values
    for (int64_t i = 1; i < carried + 2; ++i) state.push_back(ctx.input_blob(i));
    if (!has_cond) state[0] = Tensor::full({}, true, DType::Bool);
    std::vector<Scan> scans(outputs.size() - carried);

    for (int64_t iteration = 0; iteration < trips && (!has_cond || holds(state[0])); ++iteration) {
      poll_interrupt();
      parameters[0]->set(Tensor::of<int64_t>({iteration}, {}));
      for (size_t i = 0; i < state.size(); ++i) *parameters[i + 1] = std::exchange(state[i], {});
      body.run();
      for (size_t i = 0; i < state.size(); ++i) state[i] = *results[i];
      for (size_t i = 0; i < scans.size(); ++i)
        scans[i].add(results[state.size() + i]->stored_tensor(), ctx.target().device);
    }
    for (int64_t i = 0; i < carried; ++i) outputs[i] = state[i + 1].stored_tensor();
    for (size_t i = 0; i < scans.size(); ++i) outputs[carried + i] = scans[i].result(ctx.target().device);
    for (Blob* parameter : parameters) parameter->clear();
  }
};

}  // namespace

void register_control(Registry& registry) {
  registry.add<If>("If");
  registry.add<While>("While");
  registry.add<Do>("Do");
  registry.add<ONNXWhile>("ONNXWhile");
}

}  // namespace doppio::ops
