#include "doppio/formats/tensor_proto.h"
#include "doppio/op/registry.h"
#include "doppio/ops/input/location.h"
#include "doppio/ops/input/prefetching.h"

namespace doppio::ops {
namespace {

struct CreateDB {
  static constexpr auto doc = "A reader of a database, which starts again at its end.";
  DatabaseLocation location;
  formats::Reader::Source source{};

  void describe(Schema& s) {
    s.not_inferable().output("reader").object();
    s.attribute("db", source.name, "its path").required();
    location.describe_kind(s);
    s.attribute("num_shards", source.shards, "read only every so many records").at_least(1);
    s.attribute("shard_id", source.shard, "the first of them").at_least(0);
    source.kind = location.kind;
  }
  void run(Context& ctx) const {
    ctx.output_blob(0).emplace<formats::Reader>(ctx.files().resolve(source.name), source);
  }
};

struct DBExists {
  static constexpr auto doc = "Whether there is a database of that kind.";
  DatabaseLocation location;
  std::string name;

  void describe(Schema& s) {
    s.effect().output("exists").on_host().of(Types<bool>{});
    s.attribute("db_name", name, "its path").required();
    location.describe(s);
  }
  static TensorType infer() { return {DType::Bool, {}}; }
  // A damaged one counts, or a program would train afresh and save over it.
  void run(Context& ctx, Tensor& exists) const {
    *exists.raw<bool>() = formats::database_exists(location.path(ctx, name), location.kind);
  }
};

struct TensorProtosDBInput {
  static constexpr auto doc = "The tensors of a reader's next records, each stacked on a new first axis.";
  Prefetching prefetching;
  int64_t batch_size = 0;

  void describe(Schema& s) {
    prefetching.describe(s);
    s.output("tensors").repeated().view();
    s.attribute("batch_size", batch_size, "how many records; 0 for one, with no new axis").at_least(0);
    require(batch_size <= Prefetching::kLargestBatch, "batch_size must be at most {}", Prefetching::kLargestBatch);
  }
  void run(Context& ctx, Outputs outputs) {
    const auto decode = [wanted = outputs.size()](const formats::Record& record, int64_t) {
      std::vector<Tensor> tensors = formats::parse_tensors(record.value);
      require(tensors.size() == wanted, "it holds {} tensors for {} outputs", tensors.size(), wanted);
      return tensors;
    };
    const int64_t count = std::max<int64_t>(batch_size, 1);
    const auto items = prefetching.next(ctx, {.batch = count, .ahead = count}, [&] { return decode; }).items;
    require(!items.empty(), "the reader has ended");
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = input::stack(items, i, ctx.target().device);
      if (batch_size == 0) outputs[i] = outputs[i].select(0, 0);
    }
  }
};

}  // namespace

void register_databases(Registry& registry) {
  registry.add<CreateDB>("CreateDB");
  registry.add<DBExists>("DBExists");
  registry.add<TensorProtosDBInput>("TensorProtosDBInput");
}

}  // namespace doppio::ops
