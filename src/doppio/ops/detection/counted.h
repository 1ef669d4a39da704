// Operators whose number of rows depends on the data have two forms. The exact one waits for that number. The padded
// one, which a GPU model uses, always gives the most rows there can be, and leaves their number on the device.
#pragma once

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/detection/regions.h"

namespace doppio::ops {

/// Addresses on the operator's device.
struct Counts {
  const int64_t* given = nullptr;  ///< of the input rows that are not padding, or null if none is
  int64_t* made = nullptr;
  bool padded = false;
};

// `Op` has kReadsCount and kMakesCount, describe(Schema&, bool bound), types(Inputs) and
// launch(Context&, Inputs, Outputs, Counts).

template <class Op>
struct Exact : Op {
  std::vector<size_t> bounded;

  void describe(Schema& s) {
    Op::describe(s, true);
    for (size_t i = 0; i < s.outputs().size(); ++i) {
      if (s.outputs()[i].bound) bounded.push_back(i);
    }
  }
  std::vector<TensorType> infer(Inputs inputs) const { return this->types(inputs); }
  void run(Context& ctx, Inputs inputs, Outputs outputs) const {
    if (!Op::kMakesCount) return this->launch(ctx, inputs, outputs, {});
    const Tensor count = ctx.scratch({}, DType::Int64);
    this->launch(ctx, inputs, outputs, {.made = count.raw<int64_t>()});
    const int64_t rows = count.to_vector<int64_t>()[0];
    for (const size_t i : bounded) {
      if (i < outputs.size()) outputs[i].shrink_to(rows);
    }
  }
};

/// The counts come first among the inputs and outputs.
template <class Op>
struct Padded : Op {
  void describe(Schema& s) {
    if (Op::kReadsCount) s.input("count").of(Types<int64_t>{});
    if (Op::kMakesCount) s.output("count").of(Types<int64_t>{});
    Op::describe(s, false);
  }
  std::vector<TensorType> infer(Inputs inputs) const {
    std::vector<TensorType> types = this->types(inputs.subspan(Op::kReadsCount));
    if (Op::kMakesCount) types.insert(types.begin(), {DType::Int64, {}});
    return types;
  }
  void run(Context& ctx, Inputs inputs, Outputs outputs) const {
    this->launch(ctx, inputs.subspan(Op::kReadsCount), outputs.subspan(Op::kMakesCount),
                 {Op::kReadsCount ? inputs[0]->raw<int64_t>() : nullptr,
                  Op::kMakesCount ? outputs[0].raw<int64_t>() : nullptr, true});
  }
};

template <class Op>
void add_counted(Registry& registry, const std::string& name) {
  registry.add<Exact<Op>>(name);
  registry.add_internal<Padded<Op>>("Padded" + name);
}

/// Ranks hold a 32-bit index.
inline int64_t rankable(int64_t count) {
  require(count <= INT32_MAX, "it ranks at most {} boxes, got {}", INT32_MAX, count);
  return count;
}

/// A limit of zero or less is none.
inline int64_t limited(int64_t count, int64_t limit) { return limit > 0 ? std::min(count, limit) : count; }

inline void require_regions(const View& regions, int64_t box_size) {
  require(regions.rank() == 2 && (regions.size(1) == box_size || regions.size(1) == box_size + 1),
          "the regions must be rows of {} numbers, or of an image's index and those, got {}", box_size, regions);
}

/// The attribute legacy_plus_one, as the number that boxes add to their sizes.
inline float describe_plus_one(Schema& s, bool& field) {
  s.attribute("legacy_plus_one", field, "an upright box includes its last pixel, so its width is x2 - x1 + 1");
  return field ? 1 : 0;
}

struct PyramidAttributes {
  Pyramid pyramid;
  bool plus_one = true;

  void describe_pyramid(Schema& s) {
    s.attribute("roi_min_level", pyramid.lowest, "the finest level").at_least(-kLevelLimit);
    s.attribute("roi_max_level", pyramid.highest, "the coarsest level");
    s.attribute("roi_canonical_level", pyramid.canonical_level, "the level of a region of the canonical scale");
    s.attribute("roi_canonical_scale", pyramid.canonical_size, "the root of that region's area").at_least(1);
    pyramid.one = describe_plus_one(s, plus_one);
    require(pyramid.lowest <= pyramid.highest && pyramid.highest <= kLevelLimit, "levels {} to {} are no pyramid",
            pyramid.lowest, pyramid.highest);
  }
  int64_t levels() const { return pyramid.highest - pyramid.lowest + 1; }

  static constexpr int64_t kLevelLimit = 64;
};

}  // namespace doppio::ops
