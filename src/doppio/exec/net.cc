#include "doppio/exec/net.h"

#include "doppio/base/finally.h"
#include "doppio/base/interrupt.h"
#include "doppio/graph/captures.h"
#include "doppio/graph/support.h"
#include "doppio/op/blob_lock.h"
#include "doppio/ops/nn/stylizer.h"
#include "doppio/ops/registry.h"

namespace doppio {
namespace {

NetDef net_of(OperatorDef op) {
  NetDef net;
  net.operators.push_back(std::move(op));
  return net;
}

std::shared_ptr<const NetDef> with_implied_blobs(NetDef net, Workspace& workspace) {
  const std::vector<float> noise = ops::declare_stylizer_noise(net);
  // Not through `set`, whose lock the caller may hold.
  if (!noise.empty() && !workspace.has(ops::kStylizerNoise))
    workspace.link(ops::kStylizerNoise, std::make_shared<Blob>(Tensor::of(noise)));
  return std::make_shared<const NetDef>(std::move(net));
}

void require_inputs(const NetDef& net, const Workspace& workspace) {
  if (const auto missing =
          graph::first_outside_read(net, operators(), [&](const std::string& name) { return workspace.has(name); })) {
    fail("{}: input blob \"{}\" does not exist", label_of(net, missing->first), missing->second);
  }
}

}  // namespace

Net::Net(NetDef definition, Workspace& workspace, std::optional<Target> target)
    : Net(with_implied_blobs(std::move(definition), workspace), workspace,
          Step::Placement{.target = target.value_or(Target{.precision = workspace.precision()}),
                          .binding = target.has_value(),
                          .surroundings = workspace.surroundings()}) {}

Net::Net(OperatorDef definition, Workspace& workspace, std::optional<Target> target)
    : Net(net_of(std::move(definition)), workspace, target) {}

Net::Net(const std::shared_ptr<const NetDef>& net, Workspace& workspace, const Step::Placement& around)
    : executor_(net, around), lock_(around.surroundings.lock) {
  graph::Unsupported unsupported(operators());
  unsupported.check(*net);
  unsupported.raise(label_of(*net));
  require_inputs(*net, workspace);

  const auto bind = [&](const std::vector<std::string>& names) {
    std::vector<Blob*> bound;
    for (const std::string& name : names) {
      bound.push_back(&workspace.create(name));
      blobs_.push_back(workspace.find(name));
    }
    return bound;
  };
  steps_.emplace(*net, [&](const OperatorDef& op) { return executor_.placement_of(op, 0).target.device.is_gpu(); });
  for (const auto& [op, position] : steps_->items())
    falls_back_ |= executor_.add(*op, position, {bind(op->inputs), bind(op->outputs), {}}, &workspace).falls_back();
  executor_.replay_steady_steps();
}

void Net::run(Profile* profile) {
  constexpr std::chrono::milliseconds kPatience(50);
  std::unique_lock turn(turn_, std::defer_lock);
  const std::scoped_lock lock(*lock_);
  require(runner_ != std::this_thread::get_id(), "a net cannot run itself");
  if (!turn.try_lock()) {
    lock_->lend_to_wait([&] {
      while (!turn.try_lock_until(std::chrono::system_clock::now() + kPatience)) poll_interrupt();
    });
  }
  runner_ = std::this_thread::get_id();
  const Finally done([&] { runner_ = std::thread::id(); });
  executor_.run(profile);
}

}  // namespace doppio
