#pragma once

#include <list>

#include <set>
#include "doppio/exec/plan/plan.h"

namespace doppio::plan {

/// Gathers consecutive nodes into a Segment.
class SegmentBuilder {
 public:
  explicit SegmentBuilder(const graph::Graph& graph);

  /// Adds the graph's next node, or returns false if it cannot belong to the segment.
  bool try_adding(size_t node, Step& step);
  bool empty() const { return segment_.steps.empty(); }
  /// Whether there is room for no more.
  bool is_full() const;
  Segment take();

 private:
  const graph::Graph& graph_;
  /// For each value, one more than the last node that needs it.
  std::vector<size_t> needed_until_;
  std::set<graph::ValueId> foreseeable_;
  Segment segment_;
  size_t end_ = 0;
};

/// Runs a segment by plan, and keeps the plans for the types of inputs that it saw last.
class Stretch {
 public:
  /// `blobs` has the segment's inputs and outputs.
  Stretch(Segment segment, Binding blobs, Device device, Arena& arena)
      : segment_(std::move(segment)), blobs_(std::move(blobs)), device_(device), arena_(arena) {}

  /// Returns false, having done nothing, if the steps have to run one by one, as they do to report bad inputs.
  bool try_running(Profile* profile);
  const Segment& segment() const { return segment_; }
  /// Null before the first run.
  const Plan* latest_plan() const { return plans_.empty() ? nullptr : &plans_.front(); }

 private:
  Plan* plan_for(std::span<const Tensor> inputs);

  Segment segment_;
  Binding blobs_;
  Device device_;
  Arena& arena_;
  std::list<Plan> plans_;
  std::vector<Tensor> inputs_;
};

}  // namespace doppio::plan
