#include "doppio/exec/net.h"

#include <set>

#include "doppio/graph/support.h"
#include "doppio/ops/registry.h"

namespace doppio {
namespace {

NetDef net_of(OperatorDef op) {
  NetDef net;
  net.operators.push_back(std::move(op));
  return net;
}

void require_inputs(const NetDef& net, const Workspace& workspace) {
  std::set<std::string_view> written;
  for (size_t i = 0; i < net.operators.size(); ++i) {
    for (const std::string& name : net.operators[i].inputs) {
      if (!written.contains(name) && !workspace.has(name))
        fail("{}: input blob \"{}\" does not exist", label_of(net, i), name);
    }
    written.insert(net.operators[i].outputs.begin(), net.operators[i].outputs.end());
  }
}

}  // namespace

Net::Net(NetDef definition, Workspace& workspace, std::optional<Target> target)
    : Net(std::make_shared<const NetDef>(std::move(definition)), workspace, target) {}

Net::Net(OperatorDef definition, Workspace& workspace, std::optional<Target> target)
    : Net(net_of(std::move(definition)), workspace, target) {}

Net::Net(const std::shared_ptr<const NetDef>& net, Workspace& workspace, std::optional<Target> target)
    : executor_(net) {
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
  for (size_t i = 0; i < net->operators.size(); ++i) {
    const OperatorDef& op = net->operators[i];
    executor_.add(i, target.value_or(Target{op.device_option.over(net->device_option).device()}),
                  {bind(op.inputs), bind(op.outputs), {}});
  }
}

}  // namespace doppio
