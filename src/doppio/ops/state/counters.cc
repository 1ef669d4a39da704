#include "doppio/op/counter.h"
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"

namespace doppio::ops {
namespace {

struct CreateCounter {
  static constexpr auto doc = "A counter that threads may share.";
  int64_t start = 0;

  void describe(Schema& s) {
    s.not_inferable().output("counter").object().attribute("init_count", start, "its value").at_least(0);
  }
  void run(Context& ctx) const { ctx.output_blob(0).emplace<Counter>(start); }
};

struct ResetCounter {
  static constexpr auto doc = "Sets a counter, and gives the value that it had.";
  int64_t start = 0;

  void describe(Schema& s) {
    s.effect()
        .input("counter")
        .object()
        .output("previous")
        .optional()
        .on_host()
        .attribute("init_count", start, "its new value")
        .at_least(0);
  }
  static TensorType infer() { return {DType::Int64, {}}; }
  void run(Context& ctx, Tensor* previous) const {
    const int64_t had = ctx.input_blob(0).get<Counter>().exchange(start);
    if (previous != nullptr) *previous->raw<int64_t>() = had;
  }
};

template <int Step, class Result>
struct Count {
  static constexpr bool kAsks = std::is_same_v<Result, bool>;
  static constexpr auto doc = Step > 0   ? "The value of a counter, which then gains 1."
                              : Step < 0 ? "Whether a counter is done, at 0 or below. It then loses 1."
                              : kAsks    ? "Whether a counter is done, at 0 or below."
                                         : "The value of a counter.";

  static void describe(Schema& s) { s.effect().input("counter").object().output(kAsks ? "done" : "count").on_host(); }
  static TensorType infer() { return {dtype_of<Result>, {}}; }
  static void run(Context& ctx, Tensor& y) {
    const int64_t had = ctx.input_blob(0).get<Counter>().fetch_add(Step);
    *y.raw<Result>() = static_cast<Result>(kAsks ? had <= 0 : had);
  }
};

template <bool Atomic>
struct Iter {
  static constexpr auto doc =
      Atomic ? "Iter, under a mutex."
             : "Adds 1 to an int64 on the host. Without an input it does so to its output, which starts at 0.";

  static void describe(Schema& s) {
    if (Atomic) s.input("mutex").locks();
    s.effect().not_inferable().input("iteration").optional(!Atomic).object().output("iteration").object();
  }
  static void run(Context& ctx, Inputs given) {
    const Blob& before = given.empty() ? ctx.output_blob(0) : ctx.input_blob(given.size() - 1);
    const Tensor count = before.empty() && given.empty() ? Tensor::of<int64_t>({0}) : before.stored_tensor();
    require(count.dtype() == DType::Int64 && count.count() == 1, "the iteration must be one int64, got {}", count);
    ctx.output_blob(0) = Tensor::of<int64_t>({checked_add(count.to_vector<int64_t>()[0], 1)}, count.shape());
  }
};

}  // namespace

void register_counters(Registry& registry) {
  registry.add<CreateCounter>("CreateCounter");
  registry.add<ResetCounter>("ResetCounter");
  registry.add<Count<1, int64_t>>("CountUp");
  registry.add<Count<-1, bool>>("CountDown");
  registry.add<Count<0, bool>>("CheckCounterDone");
  registry.add<Count<0, int64_t>>("RetrieveCount");
  registry.add<Iter<false>>("Iter");
  registry.add<Iter<true>>("AtomicIter");
}

}  // namespace doppio::ops
