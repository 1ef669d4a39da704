#include <gmock/gmock.h>

#include <numeric>

#include "doppio/exec/run_plan.h"

namespace doppio {
namespace {

// A build with -fsanitize=thread checks the locks with this.
TEST(Plan, FourProducersAndFourConsumersLoseAndRepeatNothing) {
  constexpr int64_t kEach = 300;
  Workspace workspace;
  workspace.set("one", Tensor::of<int64_t>({1}));
  PlanDef plan{.nets = {{"open", {{"CreateBlobsQueue", {}, {"q"}, {{"capacity", 3}}}}},
                        {"close", {{"CloseBlobsQueue", {"q"}}}}}};
  StepDef producers{.concurrent = true};
  StepDef all{.concurrent = true};
  for (int64_t i = 0; i < 4; ++i) {
    const auto name = [&](const char* stem) { return text("{}{}", stem, i); };
    workspace.set(name("next"), Tensor::of<int64_t>({i * kEach - 1}));
    workspace.set(name("seen"), Tensor::of<int64_t>({}));
    plan.nets.push_back({name("make"),
                         {{"Add", {name("next"), "one"}, {name("next")}},
                          {"EnqueueBlobs", {"q", name("next")}, {name("next")}},
                          {"Negative", {name("next")}, {"written by all"}},
                          {"Negative", {"written by all"}, {name("read")}}}});
    plan.nets.push_back(
        {name("take"), {{"SafeDequeueBlobs", {"q"}, {name("got"), name("end")}, {{"num_records", i + 1}}}}});
    plan.nets.push_back({name("keep"), {{"Append", {name("seen"), name("got")}, {name("seen")}}}});
    producers.substeps.push_back({.nets = {name("make")}, .iterations = kEach});
    all.substeps.push_back({.nets = {name("take"), name("keep")}, .iterations = INT64_MAX, .stop_blob = name("end")});
  }
  all.substeps.push_back({.substeps = {producers, {.nets = {"close"}}}});
  plan.steps = {{.nets = {"open"}}, all};
  run_plan(plan, workspace);

  std::vector<int64_t> seen;
  for (int i = 0; i < 4; ++i)
    std::ranges::copy(workspace.tensor(text("seen{}", i)).to_vector<int64_t>(), std::back_inserter(seen));
  std::ranges::sort(seen);
  std::vector<int64_t> expected(4 * kEach);
  std::ranges::iota(expected, 0);
  EXPECT_EQ(seen, expected);
}

}  // namespace
}  // namespace doppio
