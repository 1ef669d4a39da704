// The work of a stretch for inputs of known types: its tensors, its tasks, and their order.
#pragma once

#include "doppio/exec/step.h"
#include "doppio/graph/graph.h"
#include "doppio/graph/memory_plan.h"

namespace doppio::plan {

struct Slot {
  /// Whose memory it is.
  enum Home : uint8_t {
    Arena,
    Given,  ///< an input of the stretch
    Fresh,  ///< allocated for each run, to be an output
    Held,   ///< a constant
  };

  /// Its address counts from that of its root.
  View layout;
  /// The slot that owns the memory, and whose `home` and `memory` count.
  size_t root;
  Home home = Arena;
  graph::Lifetime memory;
  Tensor tensor;

  std::optional<size_t> writer;
  bool is_read = false;
  /// Whether its writer and all its readers take any strides.
  bool movable = false;
  /// An axis after which a reader would like a gap.
  std::optional<int64_t> padded_axis;
};

struct Task {
  /// On a GPU the body, which touches only the arena and constants, is replayed as a graph.
  enum Phase : uint8_t { Head, Body, Tail };

  Step* step;  ///< null for a copy
  size_t position;
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
  /// Whether its outputs are in their places without it.
  bool idle = false;
  Phase phase = Body;
  /// The working tasks that end before it starts.
  graph::TaskSet ancestors;
  graph::Lifetime scratch;
};

struct Schedule {
  Device device;
  std::vector<Slot> slots;  ///< the inputs of the stretch come first
  std::vector<Task> tasks;
  std::vector<size_t> outputs;

  Slot::Home home_of(size_t slot) const { return slots[slots[slot].root].home; }
  /// A tensor with the slot's layout, whose elements must not be touched.
  Tensor stand_in(size_t slot) const;
};

/// Consecutive nodes whose outputs' types follow from the types of their inputs.
struct Segment {
  const graph::Graph* graph;
  std::span<const graph::Node> nodes;
  std::vector<Step*> steps;
  /// For each node, whether it reads only shapes, constants and what comes of them.
  std::vector<bool> foreseeable;
  std::vector<graph::ValueId> inputs;
  std::vector<graph::ValueId> outputs;
};

/// Infers every type, with each result dense in memory of its own. Empty if the segment cannot be planned.
std::optional<Schedule> infer_schedule(const Segment& segment, Device device, std::span<const Tensor> inputs);
/// Has the parts of joins written in their places and those of cuts read in theirs, and leaves gaps between pixels
/// where that helps a reader.
void place_slots(Schedule& schedule);
/// Finds the tasks' ancestors and phases, and the lifetimes of the memory.
void order_tasks(Schedule& schedule);

}  // namespace doppio::plan
