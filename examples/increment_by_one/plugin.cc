// IncrementByOne as a C++ plug-in: doppio run net.pbtxt --plugin libincrement_by_one.so --input x.npy
#include "doppio/ops/plugin.h"

namespace {

using namespace doppio;

struct IncrementByOne {
  static constexpr auto doc = "Adds one to each element.";

  static void describe(Schema& s) { s.takes(Types<float>{}).input("X").output("Y").in_place(); }
  static TensorType infer(const Tensor& x) { return {x.dtype(), x.shape()}; }
  static void run(const Tensor& x, Tensor& y) {
    std::transform(x.raw<float>(), x.raw<float>() + x.count(), y.raw<float>(), [](float value) { return value + 1; });
  }
  static void gradient(Gradient& g) { g.pass(0, g.dy(0)); }
};

}  // namespace

DOPPIO_PLUGIN(registry) { registry.add<IncrementByOne>("IncrementByOne"); }
