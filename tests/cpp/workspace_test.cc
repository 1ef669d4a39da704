#include "support.h"

namespace doppio {
namespace {

TEST(Workspace, ANestedOneSharesItsParentsBlobsAndKeepsItsOwn) {
  Workspace parent;
  parent.set("shared", Tensor::of<float>({1}));
  parent.set("hidden", Tensor::of<float>({2}));
  Workspace child(&parent);
  child.set("shared", Tensor::of<float>({3}));
  child.create_local("hidden").set(Tensor::of<float>({4}));
  child.create("own");
  EXPECT_THAT(parent.tensor("shared").to_vector<float>(), ElementsAre(3));
  EXPECT_THAT(parent.tensor("hidden").to_vector<float>(), ElementsAre(2));
  EXPECT_THAT(parent.names(), ElementsAre("hidden", "shared"));
  EXPECT_THAT(child.names(), ElementsAre("hidden", "own", "shared"));
}

TEST(Workspace, ABlobHoldsAnyObjectAndSaysWhich) {
  Workspace workspace;
  workspace.create("lock").emplace<std::mutex>();
  EXPECT_TRUE(workspace.find("lock")->holds<std::mutex>());
  EXPECT_THAT([&] { workspace.find("lock")->get<int>(); }, fails_with("holds std::mutex, not int"));
  Net relu(OperatorDef{"Relu", {"lock"}, {"y"}}, workspace);
  EXPECT_THAT([&] { relu.run(); }, fails_with("holds std::mutex, not a tensor"));
}

TEST(Net, RunsOneOperatorFromItsDefinition) {
  for (const Device device : devices()) {
    Workspace workspace;
    workspace.set("x", Tensor::of<float>({1, 2, 3, 4}, {2, 2}));
    Net net(OperatorDef{"Transpose", {"x"}, {"y"}, {{"axes", std::vector<int64_t>{1, 0}}}, {device.type}}, workspace);
    net.run();
    EXPECT_EQ(workspace.tensor("y").device(), device);
    EXPECT_THAT(workspace.tensor("y").to_vector<float>(), ElementsAre(1, 3, 2, 4));
  }
}

TEST(Net, WritesInPlaceOnlyWhatNobodyElseHolds) {
  Workspace workspace;
  workspace.set("x", Tensor::of<float>({1}));
  Net negate(OperatorDef{"Negative", {"x"}, {"x"}}, workspace);
  const std::byte* memory = workspace.tensor("x").raw();
  negate.run();
  const Tensor held = workspace.tensor("x");
  EXPECT_EQ(held.raw(), memory);
  negate.run();
  EXPECT_THAT(held.to_vector<float>(), ElementsAre(-1));
  EXPECT_THAT(workspace.tensor("x").to_vector<float>(), ElementsAre(1));
}

TEST(Net, UploadsAHostInputOnceUntilItIsWritten) {
  if (!has_gpu()) GTEST_SKIP() << "needs a GPU";
  const Tensor host = Tensor::of<float>({1});
  const auto uploaded = [&] { return cached_copy(host, Device::cuda(), {0}); };
  const Tensor first = uploaded();
  EXPECT_EQ(uploaded().raw(), first.raw());
  fill(host, 2);
  EXPECT_THAT(uploaded().to_vector<float>(), ElementsAre(2));
}

struct Repeat {
  static constexpr auto doc = "Stacks copies of the input.";
  int64_t times = 1;

  void describe(Schema& s) { s.input("X").output("Y").attribute("times", times, "how many").at_least(0).or_input(); }
  TensorType infer(const Tensor& x) const { return {x.dtype(), Dims{times} + x.shape()}; }
  static void run(Context& ctx, const Tensor& x, Tensor& y) { ctx.copy(y, x); }
};

TEST(Registry, AnOperatorIsOneStruct) {
  operators().add<Repeat>("Repeat");
  const Tensor x = Tensor::of<int32_t>({4, 5}).to(devices().back());
  EXPECT_THAT(call("Repeat", {x}, {{"times", 2}})[0].to_vector<int32_t>(), ElementsAre(4, 5, 4, 5));
  EXPECT_EQ(call("Repeat", {x, Tensor::of<int64_t>({3})})[0].shape(), (Dims{3, 2}));
  EXPECT_THAT([&] { call("Repeat", {x, Tensor::of<int64_t>({-1})}); }, fails_with("at least 0, got -1"));
  EXPECT_THAT([] { operators().add<Repeat>("Repeat"); }, fails_with("already registered"));
}

TEST(Model, RunsNetsBuiltInMemory) {
  const NetDef init{
      .operators = {{"ConstantFill", {}, {"w"}, {{"shape", std::vector<int64_t>{2, 1}}, {"value", 3.0}}}}};
  const NetDef predict{.operators = {{"MatMul", {"x", "w"}, {"y"}}}};
  for (const Device device : devices()) {
    const Model model(predict, init, {.device = device});
    EXPECT_THAT(model.inputs(), ElementsAre("x"));
    EXPECT_THAT(model.run({{"x", Tensor::of<double>({1, 2}, {1, 2})}})[0].second.to_vector<float>(), ElementsAre(9));
  }
}

}  // namespace
}  // namespace doppio
