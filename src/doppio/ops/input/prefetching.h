#pragma once

#include "doppio/input/prefetcher.h"
#include "doppio/op/registry.h"

namespace doppio::ops {

/// What the input operators share. Their one input is a reader.
class Prefetching {
 public:
  void describe(Schema& s) {
    s.effect().not_inferable().input("reader").object();
    s.attribute("no_prefetch", on_demand_, "read nothing before it is needed");
  }

  /// `start` gives the function that decodes a record.
  input::Prefetcher::Batch next(Context& ctx, input::Prefetcher::Options options,
                                FunctionRef<input::Prefetcher::Decode()> start) {
    const auto reader = ctx.input_blob(0).share<formats::Reader>();
    if (on_demand_) options.ahead = 0;
    if (!prefetcher_ || !prefetcher_->reads(*reader)) prefetcher_.emplace(reader, start(), options);
    input::Prefetcher::Batch batch;
    ctx.wait([&] { batch = prefetcher_->next(); });
    return batch;
  }

  static constexpr int64_t kLargestBatch = 1 << 20;

 private:
  bool on_demand_ = false;
  std::optional<input::Prefetcher> prefetcher_;
};

}  // namespace doppio::ops
