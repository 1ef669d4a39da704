#include "doppio/exec/executor.h"

namespace doppio {

const Step& Executor::add(size_t position, Target target, Binding blobs) {
  const OperatorDef& definition = net_->operators[position];
  try {
    Step step(definition, target, definition.device_option.over(net_->device_option).random_seed, position);
    require(step.output_count() == blobs.outputs.size(), "it has no output");
    return entries_.emplace_back(Entry{std::move(step), std::move(blobs), position}).step;
  } catch (const std::exception&) {
    rethrow_at(label_of(*net_, position));
  }
}

void Executor::run() {
  release_finished();
  bool unchecked = false;
  for (Entry& entry : entries_) {
    try {
      entry.step.run(entry.blobs);
      unchecked |= entry.step.may_have_fault();
    } catch (const std::exception&) {
      raise_faults();  // an earlier operator's fault may be the cause
      rethrow_at(label_of(*net_, entry.position), describe_inputs(net_->operators[entry.position], entry.blobs));
    }
  }
  if (unchecked) raise_faults();
}

/// Throws the first, and clears them all so that none is left for the next run.
void Executor::raise_faults() {
  std::string first;
  for (Entry& entry : entries_) {
    try {
      if (entry.step.may_have_fault()) entry.step.raise_fault();
    } catch (const Error& error) {
      if (first.empty())
        first = text("{}: {}; inputs: {}", label_of(*net_, entry.position), error.what(),
                     joined(net_->operators[entry.position].inputs));
    }
  }
  if (!first.empty()) throw Error(first);
}

}  // namespace doppio
