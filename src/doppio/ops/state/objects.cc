#include "doppio/ops/state/objects.h"

#include <mutex>

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"

namespace doppio::ops {
namespace {

struct CreateMutex {
  static constexpr auto doc = "A new mutex.";

  static void describe(Schema& s) { s.not_inferable().output("mutex").object(); }
  static void run(Context& ctx) { ctx.output_blob(0).emplace<std::mutex>(); }
};

struct CreateMap {
  static constexpr auto doc = "An empty map from integers to integers.";
  DTypeAttribute keys{DType::Int32};
  DTypeAttribute values{DType::Int32};

  void describe(Schema& s) {
    s.not_inferable().output("map").object();
    s.attribute("key_dtype", keys, "int32 or int64").attribute("value_dtype", values, "int32 or int64");
    for (const DType dtype : {keys.value, values.value})
      require(DTypeSet(Indices{}).contains(dtype), "a map holds int32 or int64, not {}", dtype);
  }
  static void run(Context& ctx) { ctx.output_blob(0).emplace<IntegerMap>(); }
};

struct CreateScope {
  static constexpr auto doc = "The blob that Caffe2's nets pass to Do as its last input and output.";
  struct Token {};

  static void describe(Schema& s) { s.not_inferable().output("scope").object(); }
  static void run(Context& ctx) { ctx.output_blob(0).emplace<Token>(); }
};

}  // namespace

void register_objects(Registry& registry) {
  registry.add<CreateMutex>("CreateMutex");
  registry.add<CreateMap>("CreateMap");
  registry.add<CreateScope>("CreateScope");
}

}  // namespace doppio::ops
