#include <thread>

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

  void describe(Schema& s) {
    s.any_device().input("X").output("Y").attribute("times", times, "how many").at_least(0).or_input();
  }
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

/// Written for the host, with no thought of GPUs.
struct CountCalls {
  static constexpr auto doc = "Copies the input, and counts in the object that it is given.";

  static void describe(Schema& s) {
    s.takes(Types<float>{}).input("X").input("calls").object().output("Y").output("count").on_host();
  }
  static std::array<TensorType, 2> infer(const Tensor& x) { return {{{x.dtype(), x.shape()}, {DType::Int32, {}}}}; }
  static void run(Context& ctx, const Tensor& x, Tensor& y, Tensor& count) {
    std::fill_n(y.raw<float>(), y.count(), *x.raw<float>());
    require(*x.raw<float>() > 0, "not positive");
    *count.raw<int32_t>() = ++ctx.input_blob(1).get<int32_t>();
  }
};

TEST(Fallback, SharesObjectsAndPublishesOnTheNetsDevice) {
  operators().add<CountCalls>("CountCalls");
  for (const Device device : devices()) {
    Workspace workspace;
    workspace.set("x", Tensor::of<float>({2}).to(device));
    const int32_t& calls = workspace.create("calls").emplace<int32_t>(0);
    Net net(OperatorDef{"CountCalls", {"x", "calls"}, {"y", "count"}, {}, {device.type}}, workspace);
    net.run();
    workspace.set("x", Tensor::of<float>({-1}));
    EXPECT_THAT([&] { net.run(); }, fails_with("not positive"));
    EXPECT_EQ(calls, 1);
    EXPECT_EQ(workspace.tensor("y").device(), device);
    EXPECT_EQ(workspace.tensor("count").device(), Device::cpu());
    EXPECT_THAT(workspace.tensor("y").to_vector<float>(), ElementsAre(2));
  }
}

TEST(Net, EightThreadsRunningAtomicAppendLoseNoRow) {
  constexpr int kThreads = 8;
  constexpr int kRuns = 300;
  for (const Device device : devices()) {
    Workspace workspace;
    Net(OperatorDef{"CreateMutex", {}, {"mutex"}}, workspace).run();
    for (const char* name : {"a", "b"}) workspace.set(name, Tensor::empty({0}, DType::Int32));
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int32_t id = 0; id < kThreads; ++id) {
      threads.emplace_back([&, id] {
        const StreamScope stream(Stream::create(device));
        Workspace own(&workspace);
        own.set("row", Tensor::of<int32_t>({id}));
        Net append(OperatorDef{"AtomicAppend", {"mutex", "a", "b", "row", "row"}, {"a", "b"}, {}, {device.type}}, own);
        for (int run = 0; run < kRuns; ++run) append.run();
      });
    }
    threads.clear();
    const std::vector<int32_t> rows = workspace.tensor("a").to_vector<int32_t>();
    EXPECT_EQ(rows, workspace.tensor("b").to_vector<int32_t>());
    for (int32_t id = 0; id < kThreads; ++id) EXPECT_EQ(std::ranges::count(rows, id), kRuns);
  }
}

TEST(Gradients, AreAppendedToANet) {
  NetDef net{.operators = {{"Tile", {"x"}, {"y"}, {{"tiles", 3}, {"axis", 0}}}, {"Mul", {"y", "y"}, {"y"}}}};
  const auto gradients = add_gradients(net, {{"y", ""}});
  Workspace workspace;
  workspace.set("x", Tensor::of<double>({1, 2}));
  Net(net, workspace).run();
  EXPECT_THAT(workspace.tensor(gradients.at("x").values).to_vector<double>(), ElementsAre(6, 12));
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
