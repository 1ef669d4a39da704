// Collectives inside one process. They have the names of Caffe2's NCCL operators, but use the copy engine.
#include "doppio/op/registry.h"
#include "doppio/ops/collective/replicas.h"

namespace doppio::ops {
namespace {

struct NCCLAllreduce {
  static constexpr auto doc = "The sum of tensors on any devices of this process, on the device of each.";
  Replicas replicas;

  void describe(Schema& s) { replicas.describe_outputs(replicas.describe_inputs(s)); }
  void run(Context& ctx) const { replicas.spread(ctx, replicas.sum(ctx)); }
};

struct Rooted {
  Replicas replicas;
  int64_t root = 0;

  Schema& describe_root(Schema& s) {
    replicas.describe_inputs(s).attribute("root", root, "the position of the root among the inputs").at_least(0);
    require(std::cmp_less(root, replicas.count()), "the root is {}, but there are {} input(s)", root, replicas.count());
    return s;
  }
};

struct NCCLReduce : Rooted {
  static constexpr auto doc = "The sum of tensors on any devices of this process, on the root's device.";

  void describe(Schema& s) { describe_root(s).output("sum").object(); }
  void run(Context& ctx) const { replicas.store(ctx, 0, replicas.sum(ctx, root), root); }
};

struct NCCLBroadcast : Rooted {
  static constexpr auto doc = "The root's values, on the device of each input.";

  void describe(Schema& s) { replicas.describe_outputs(describe_root(s)); }
  void run(Context& ctx) const {
    const Tensor values = replicas.alike(ctx)[root];
    replicas.spread(ctx, values);
  }
};

}  // namespace

void register_device_collectives(Registry& registry) {
  registry.add<NCCLAllreduce>("NCCLAllreduce");
  registry.add<NCCLBroadcast>("NCCLBroadcast");
  registry.add<NCCLReduce>("NCCLReduce");
}

}  // namespace doppio::ops
