// What consecutive steps on a GPU did in one run: which memory each read and wrote.
#pragma once

#include <unordered_map>

#include "doppio/exec/step.h"

namespace doppio::replay {

/// A tensor in one of the trace's buffers, or else a constant: a host value, or only a type.
struct Operand {
  std::optional<size_t> buffer;
  View layout;  ///< its address counts from that of the buffer
  Tensor constant;
};

struct Buffer {
  /// Weak, so that steps still find themselves the only owners of what they overwrite.
  std::weak_ptr<Storage> storage;
  int64_t bytes;
  bool is_written = false;
  std::vector<size_t> inputs;
};

/// A blob that is read before it is written.
struct Input {
  Blob* blob;
  View type;
  Device device;
  Operand operand;
  bool by_value = false;  ///< the steps depend on its values, which are the operand's constant
};

struct Task {
  Step* step;  ///< null for a copy
  size_t position;
  std::vector<Operand> inputs;
  /// One with neither buffer nor constant is left to the operator.
  std::vector<Operand> outputs;
};

class Trace {
 public:
  explicit Trace(Device gpu) : device(gpu) {}

  /// Adds a step that has computed its outputs, and not yet published them. Returns false, with the trace unchanged,
  /// if its work cannot be repeated in the same memory.
  bool try_adding(Step& step, size_t position, const Binding& blobs, Inputs used, Outputs made);

  Device device;
  size_t steps = 0;
  std::vector<Buffer> buffers;
  std::vector<Input> inputs;
  std::vector<Task> tasks;
  /// The last value of each blob that is written.
  std::unordered_map<Blob*, Operand> outputs;

 private:
  bool can_add(const Schema& schema, const Binding& blobs, Inputs used, Outputs made) const;
  Operand operand_of(const Tensor& tensor);
  Operand add_input(const Port& port, Blob* blob, const Tensor& used, size_t position);
  Operand written(Operand operand);

  std::unordered_map<const Storage*, size_t> buffer_of_;
};

}  // namespace doppio::replay
