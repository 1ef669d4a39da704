// A workspace's net on a GPU becomes graphs. Whatever happens between runs, its blobs must not show it.
#include <random>

#include "support.h"

namespace doppio {
namespace {

NetDef on_gpu(std::vector<OperatorDef> operators) {
  return {.operators = std::move(operators), .device_option = {DeviceType::CUDA}};
}

/// A net on a GPU, beside the same operators run one by one on the CPU.
class Twins {
 public:
  void feed(const std::string& name, const Tensor& value, Device device = Device::cuda()) {
    plain_.set(name, value.clone());
    tested.set(name, value.clone_to(device));
  }
  void run(Net& net, const std::vector<OperatorDef>& operators) {
    net.run();
    for (const OperatorDef& op : operators) Net(op, plain_).run();
  }
  void expect_alike() {
    for (const std::string& name : plain_.names()) {
      const Tensor got = tested.find(name)->stored_tensor(), want = plain_.tensor(name);
      ASSERT_EQ(got.shape(), want.shape()) << name;
      ASSERT_THAT(got.to_vector<float>(), testing::Pointwise(testing::FloatNear(1e-3F), want.to_vector<float>()))
          << name;
    }
  }

  Workspace tested;

 private:
  Workspace plain_;
};

class Replay : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_gpu()) GTEST_SKIP() << "needs a GPU";
  }

  size_t below(size_t limit) { return random_() % limit; }
  std::string any_name() { return text("b{}", below(kBlobs)); }
  Tensor values(const Dims& shape) {
    std::vector<float> drawn(shape.product());
    for (float& value : drawn) value = static_cast<float>(below(9)) - 4;
    return Tensor::of(drawn, shape);
  }
  /// On square matrices of small integers, which stay so.
  void append_any(std::vector<OperatorDef>& net) {
    const std::string x = any_name(), y = below(2) == 0 ? x : any_name();
    const std::vector<std::vector<OperatorDef>> choices{
        {{"Negative", {x}, {y}}},
        {{"StopGradient", {x}, {y}}},
        {{"Transpose", {x}, {y}}},
        {{"Max", {x, any_name()}, {y}}},
        {{"Sum", {x, any_name()}, {y}}, {"Relu", {y}, {y}}, {"Clip", {y}, {y}, {{"max", 4.0}}}},
        {{"Sum", {x, any_name()}, {y}}, {"ReluGradient", {any_name(), y}, {y}}, {"Sign", {y}, {y}}},
        {{"ScatterAssign", {x, "rows", any_name()}, {x}}},
        {{"Concat", {x, any_name()}, {"both", "sizes"}}, {"Split", {"both", "sizes"}, {any_name() + "_half", y}}},
        {{"Dropout", {x}, {y, "mask"}, {{"ratio", 0.0}, {"is_test", 0}}}},
        {{"Iter", {"iteration"}, {"iteration"}}}};
    std::ranges::copy(choices[below(choices.size())], std::back_inserter(net));
  }
  std::vector<OperatorDef> any_net(size_t parts) {
    std::vector<OperatorDef> net;
    while (parts-- > 0) append_any(net);
    return net;
  }
  void feed_all(Twins& twins, int64_t size) {
    for (size_t i = 0; i < kBlobs; ++i) twins.feed(text("b{}", i), values({size, size}));
    std::vector<int64_t> rows(size);
    std::iota(rows.rbegin(), rows.rend(), 0);
    twins.feed("rows", Tensor::of(rows), below(2) == 0 ? Device::cpu() : Device::cuda());
    twins.feed("iteration", Tensor::of<int64_t>({0}), Device::cpu());
  }

  static constexpr size_t kBlobs = 7;
  std::mt19937 random_{1};
};

TEST_F(Replay, LeavesRandomNetsBlobsAsTheirOperatorsWould) {
  constexpr int kNets = 150;
  int recorded = 0;
  for (int trial = 0; trial < kNets; ++trial) {
    SCOPED_TRACE(trial);
    Twins twins;
    int64_t size = 3;
    feed_all(twins, size);
    const std::vector<OperatorDef> main = any_net(4 + below(10)), other = any_net(3);
    Net net(on_gpu(main), twins.tested), rival(on_gpu(other), twins.tested);
    std::vector<std::pair<Tensor, std::vector<float>>> held;
    bool was_recorded = false;
    for (int run = 0; run < 30; ++run) {
      const size_t event = below(trial % 2 == 0 ? 8 : 40);
      if (event < 2) twins.feed(any_name(), values({size, size}), event == 0 ? Device::cuda() : Device::cpu());
      if (event == 2) twins.run(rival, other);
      if (event == 3) {
        const Tensor tensor = twins.tested.tensor(any_name());
        held.assign(1, {tensor, tensor.to_vector<float>()});
      }
      if (event == 4 && below(4) == 0) feed_all(twins, size = 5 - size);
      twins.run(net, main);
      if (below(2) == 0) twins.expect_alike();
      if (HasFatalFailure()) return;
      for (const auto& [tensor, before] : held) ASSERT_EQ(tensor.to_vector<float>(), before);
      was_recorded |= net.replayer()->recorded_steps() > 0;
    }
    recorded += was_recorded ? 1 : 0;
  }
  EXPECT_GT(recorded, kNets / 2);
}

TEST_F(Replay, RecordsATrainingStepWhoseBatchIsFedAnewAndRaisesItsFaults) {
  const Arguments window{{"kernel", 3}, {"stride", 2}, {"no_bias", 1}};
  const std::vector<OperatorDef> step{
      {"Conv", {"x", "w"}, {"sums"}, window},
      {"SpatialBN",
       {"sums", "scale", "bias", "mean", "var"},
       {"y", "mean", "var", "centre", "factor"},
       {{"is_test", 0}}},
      {"Relu", {"y"}, {"y"}},
      {"SoftmaxWithLoss", {"y", "label"}, {"p", "loss"}},
      {"SoftmaxWithLossGradient", {"y", "label", "p", "one"}, {"dy"}},
      {"ReluGradient", {"y", "dy"}, {"dy"}},
      {"SpatialBNGradient", {"sums", "scale", "dy", "centre", "factor"}, {"dsums", "dscale", "dbias"}},
      {"ConvGradient", {"x", "w", "dsums"}, {"dw", "dx"}, window},
      {"Iter", {"iteration"}, {"iteration"}},
      {"LearningRate", {"iteration"}, {"lr"}, {{"base_lr", -0.1}, {"policy", "exp"}, {"gamma", 0.9}}},
      {"Adam", {"w", "m1", "m2", "dw", "lr", "iteration"}, {"w", "m1", "m2"}, {{"epsilon", 0.1}}},
      {"WeightedSum", {"scale", "one", "dscale", "lr"}, {"scale"}},
      {"WeightedSum", {"bias", "one", "dbias", "lr"}, {"bias"}}};
  Twins twins;
  const auto feed_batch = [&](int64_t size, int32_t label) {
    twins.feed("x", values({size, 2, 5, 5}), Device::cpu());
    twins.feed("label", Tensor::of(std::vector<int32_t>(size, label)));
  };
  feed_batch(4, 0);
  twins.feed("w", values({4, 2, 3, 3}));
  for (const char* name : {"m1", "m2"}) twins.feed(name, Tensor::full({4, 2, 3, 3}, 0, DType::Float32));
  for (const char* name : {"scale", "bias", "mean", "var"}) twins.feed(name, Tensor::full({4}, 1, DType::Float32));
  twins.feed("one", Tensor::of<float>({1}));
  twins.feed("iteration", Tensor::of<int64_t>({0}), Device::cpu());
  Net net(on_gpu(step), twins.tested);
  for (int run = 0; run < 14; ++run) {
    feed_batch(run == 9 ? 3 : 4, run);
    twins.run(net, step);
    ASSERT_NO_FATAL_FAILURE(twins.expect_alike());
    // All but the two that run on the host's clock. One pair is fused, and one operator split.
    EXPECT_EQ(net.replayer()->recorded_steps(), run < 4 ? 0 : step.size() - 2) << run;
  }
  const std::vector<float> weights = twins.tested.tensor("w").to_vector<float>();
  feed_batch(4, 16);
  EXPECT_THAT([&] { net.run(); }, fails_with("operator 3 (SoftmaxWithLoss"));
  EXPECT_EQ(twins.tested.tensor("w").to_vector<float>(), weights);
}

}  // namespace
}  // namespace doppio
