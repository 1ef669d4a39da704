// Collectives between the processes of a job.
#include "doppio/cluster/collectives.h"
#include "doppio/cluster/job.h"
#include "doppio/op/registry.h"
#include "doppio/ops/collective/replicas.h"
#include "doppio/tensor/copy.h"

namespace doppio::ops {

struct CommonWorld {
  std::shared_ptr<cluster::World> world;
};

namespace {

using cluster::Collective;

Schema& takes_world(Schema& s) { return s.effect().not_inferable().input("common_world").object(); }

/// It outlives its blob, which another thread may replace during a wait.
std::shared_ptr<cluster::World> world_of(const Context& ctx) { return ctx.input_blob(0).get<CommonWorld>().world; }

const std::vector<Tensor>& results_of(const Context& ctx, const Collective& collective) {
  ctx.wait([&] { collective.ticket.wait(); });
  return *collective.results;
}

void make_world(const Context& ctx, FunctionRef<std::shared_ptr<cluster::World>()> make) {
  CommonWorld made;
  ctx.wait([&] { made.world = make(); });
  ctx.output_blob(0).emplace<CommonWorld>(std::move(made));
}

struct CreateCommonWorld {
  static constexpr auto doc =
      "Connects the processes that mpirun started, for the collective operators. Without mpirun, or with a size of 1, "
      "the world is this process alone. MPI needs no store, so the input is not read.";
  std::optional<int64_t> size;
  std::optional<int64_t> rank;
  int64_t timeout_ms = 0;

  void describe(Schema& s) {
    s.effect().not_inferable().input("store").optional().object().output("common_world").object();
    s.attribute("size", size, "the number of processes, which is checked");
    s.attribute("rank", rank, "the position of this one among them, which is checked");
    s.attribute("timeout_ms", timeout_ms, "fail after waiting so long for the other ranks, if it is positive");
    require(size.value_or(1) >= 1, "the size must be at least 1, got {}", size.value_or(1));
  }
  void run(Context& ctx) const {
    const cluster::Timeout timeout(std::max<int64_t>(timeout_ms, 0));
    make_world(ctx, [&] { return cluster::create_world(size, rank, timeout); });
  }
};

struct CloneCommonWorld {
  static constexpr auto doc = "A world of the same ranks, whose collectives are independent of the first one's.";

  static void describe(Schema& s) { takes_world(s).output("clone").object(); }
  static void run(Context& ctx) {
    const auto world = world_of(ctx);
    make_world(ctx, [&] { return world->clone(world->timeout()); });
  }
};

struct DestroyCommonWorld {
  static constexpr auto doc = "Leaves a world. The next collective on it then fails on the other ranks.";

  static void describe(Schema& s) { takes_world(s).output("common_world").object(); }
  static void run(Context& ctx) {
    world_of(ctx);
    ctx.input_blob(0).clear();
  }
};

struct Barrier {
  static constexpr auto doc = "Waits until every rank has reached it.";

  static void describe(Schema& s) { takes_world(s); }
  static void run(Context& ctx) {
    const cluster::Ticket ticket = world_of(ctx)->start("Barrier", [](auto&, auto) {});
    ctx.wait([&] { ticket.wait(); });
  }
};

struct OnTensors {
  Replicas replicas;

  Schema& describe_inputs(Schema& s) { return replicas.describe_inputs(takes_world(s)); }
};

struct Allreduce : OnTensors {
  static constexpr auto doc = "The sum of all the tensors of all ranks, on the device of each.";

  void describe(Schema& s) { replicas.describe_outputs(describe_inputs(s)); }
  void run(Context& ctx) const {
    const Collective sum = start_sum(*world_of(ctx), std::array{replicas.sum(ctx)});
    replicas.spread(ctx, results_of(ctx, sum)[0]);
  }
};

struct FromRoot : OnTensors {
  int64_t root = 0;

  Schema& describe_root(Schema& s) { return describe_inputs(s).attribute("root", root, "its rank").at_least(0); }
};

struct Broadcast : FromRoot {
  static constexpr auto doc = "The first tensor of the root rank, on the device of each tensor of every rank.";

  void describe(Schema& s) { replicas.describe_outputs(describe_root(s)); }
  void run(Context& ctx) const {
    const Collective broadcast = start_broadcast(*world_of(ctx), std::array{replicas.alike(ctx)[0]}, root);
    replicas.spread(ctx, results_of(ctx, broadcast)[0]);
  }
};

struct Allgather : OnTensors {
  static constexpr auto doc = "All the tensors of all ranks as one vector, on the device of the first.";

  void describe(Schema& s) { describe_inputs(s).output("gathered").object(); }
  void run(Context& ctx) const {
    const Collective gather = start_gather(*world_of(ctx), stacked(replicas.alike(ctx)), false);
    replicas.store(ctx, 0, results_of(ctx, gather)[0].reshape({-1}), 0);
  }
  static Tensor stacked(const std::vector<Tensor>& tensors) {
    const Tensor& first = tensors[0];
    Tensor all = Tensor::empty(Dims{std::ssize(tensors)} + first.shape(), first.dtype(), first.device());
    for (int64_t i = 0; i < all.size(0); ++i) copy(all.select(0, i), tensors[i]);
    return all;
  }
};

struct AllgatherRows : OnTensors {
  static constexpr auto doc = "The ranks' tensors joined on axis 0, whose size may differ. It is doppio's own.";

  void describe(Schema& s) { describe_inputs(s).repeated(1).output("gathered").object(); }
  void run(Context& ctx) const {
    const Collective gather = start_gather(*world_of(ctx), replicas.tensors(ctx)[0], true);
    replicas.store(ctx, 0, results_of(ctx, gather)[0], 0);
  }
};

struct StartAllreduce : OnTensors {
  static constexpr auto doc =
      "Begins to sum each tensor over the ranks, as one bucket, while the net goes on. It is doppio's own.";

  void describe(Schema& s) { describe_inputs(s).output("pending").object(); }
  void run(Context& ctx) const {
    ctx.output_blob(0).emplace<Collective>(start_sum(*world_of(ctx), replicas.tensors(ctx)));
  }
};

struct StartBroadcast : FromRoot {
  static constexpr auto doc =
      "Begins to send the root rank's tensors to every rank, as one bucket, while the net goes on. It is doppio's own.";

  void describe(Schema& s) { describe_root(s).output("pending").object(); }
  void run(Context& ctx) const {
    ctx.output_blob(0).emplace<Collective>(start_broadcast(*world_of(ctx), replicas.tensors(ctx), root));
  }
};

struct FinishCollective {
  static constexpr auto doc =
      "Waits for StartAllreduce or StartBroadcast of these tensors, and gives its results. It is doppio's own.";
  Replicas replicas;

  void describe(Schema& s) { replicas.describe_outputs(replicas.describe_inputs(s.input("pending").object())); }
  void run(Context& ctx) const {
    const Collective collective = ctx.input_blob(0).get<Collective>();
    const std::vector<Tensor>& results = results_of(ctx, collective);
    require(results.size() == replicas.count(), "it was started on {} tensor(s), not {}", results.size(),
            replicas.count());
    ctx.input_blob(0).clear();
    for (size_t i = 0; i < results.size(); ++i) replicas.store(ctx, i, results[i], i);
  }
};

}  // namespace

void register_collectives(Registry& registry) {
  registry.add<CreateCommonWorld>("CreateCommonWorld");
  registry.add<CloneCommonWorld>("CloneCommonWorld");
  registry.add<DestroyCommonWorld>("DestroyCommonWorld");
  registry.add<Barrier>("Barrier");
  registry.add<Allreduce>("Allreduce");
  registry.add<Broadcast>("Broadcast");
  registry.add<Allgather>("Allgather");
  registry.add<AllgatherRows>("AllgatherRows");
  registry.add<StartAllreduce>("StartAllreduce");
  registry.add<StartBroadcast>("StartBroadcast");
  registry.add<FinishCollective>("FinishCollective");
}

}  // namespace doppio::ops
