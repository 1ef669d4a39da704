#include "doppio/ops/nn/pooling.h"
#include "doppio/op/registry.h"
#include "doppio/ops/nn/window.h"

namespace doppio::ops {
namespace {

struct MaxPool : Pool {
  static constexpr auto doc = "The largest value in each window of an image of 1 to 3 spatial axes.";

  void describe(Schema& s) {
    describe_pool(s.input("X").strided().output("Y").strided());
    kind = dnn::Pooling::Max;
  }
};

struct AveragePool : Pool {
  static constexpr auto doc = "The mean of each window of an image of 1 to 3 spatial axes.";
  bool count_include_pad = false;

  void describe(Schema& s) {
    describe_pool(s.input("X").strided().output("Y").strided());
    s.attribute("count_include_pad", count_include_pad, "count the padding, as zeros");
    kind = count_include_pad ? dnn::Pooling::AverageWithPadding : dnn::Pooling::Average;
  }
};

}  // namespace

void register_pooling(Registry& registry) {
  for (const std::string rank : {"", "1D", "2D", "3D"}) {
    registry.add<MaxPool>("MaxPool" + rank);
    registry.add<AveragePool>("AveragePool" + rank);
  }
}

}  // namespace doppio::ops
