#include "doppio/exec/replay/replayer.h"

#include <ranges>
#include <set>

namespace doppio::replay {

size_t Replayer::try_replaying(size_t index) {
  // One batch of another size, as at the end of an epoch, is no reason to drop a tape.
  constexpr int kMostMisses = 3;
  if (index == 0) {
    trace_.reset();  // left by a run that failed
    taped_until_ = 0;
  }
  Watched& watched = watched_[index];
  if (!watched.tape) return 0;
  end_trace();
  if (watched.tape->try_running()) {
    watched.misses = 0;
    return watched.tape->steps();
  }
  taped_until_ = index + watched.tape->steps();
  if (watched.tape->unrecordable() != nullptr || ++watched.misses == kMostMisses) drop_tape(index);
  return 0;
}

void Replayer::drop_tape(size_t index) {
  constexpr int64_t kMostRepeats = 1024;
  const std::unique_ptr<Tape> tape = std::move(watched_[index].tape);
  const Step* const culprit = tape->unrecordable();
  if (culprit != nullptr) obstacles_.push_back(tape->why_unrecordable());
  for (Watched& watched : std::span(watched_).subspan(index, tape->steps())) {
    watched.repeats = watched.misses = 0;
    if (culprit == nullptr) {
      watched.repeats_needed = std::min(2 * watched.repeats_needed, kMostRepeats);
    } else if (watched.step->definition().type == culprit->definition().type) {
      watched.is_recordable = false;
    }
  }
}

bool Replayer::is_steady(Watched& watched) const {
  constexpr int64_t kMostHostBytes = 4096;
  const Schema& schema = watched.step->op().schema();
  if (watched.step->device().is_cpu() || !watched.is_recordable || !schema.is_pure() || !schema.is_inferable())
    return false;
  std::vector<View> types;
  std::vector<double> values;
  for (size_t i = 0; i < watched.blobs->inputs.size(); ++i) {
    if (!watched.blobs->inputs[i]->holds_tensor()) return false;
    const Tensor& input = watched.blobs->inputs[i]->stored_tensor();
    types.push_back(input);
    values.push_back(input.device().is_gpu() ? input.device().index : -1);
    if (!schema.input_port(i).on_host) continue;
    if (input.device().is_gpu() || input.dtype() == DType::String || input.bytes() > kMostHostBytes) return false;
    std::ranges::copy(input.to_vector<double>(), std::back_inserter(values));
  }
  const bool repeats = values == watched.values && std::ranges::equal(types, watched.types, &View::same_type_as);
  watched.repeats = repeats ? watched.repeats + 1 : 0;
  watched.types = std::move(types);
  watched.values = std::move(values);
  return watched.repeats >= watched.repeats_needed;
}

void Replayer::run(size_t index) {
  Watched& watched = watched_[index];
  Step& step = *watched.step;
  if (index < taped_until_ || !is_steady(watched)) {
    end_trace();
    return step.run(*watched.blobs);
  }
  if (trace_ && trace_->device != step.device()) end_trace();
  bool traced = false;
  const auto trace = [&](Inputs inputs, Outputs outputs) {
    const auto try_adding = [&] { return trace_->try_adding(step, watched.position, *watched.blobs, inputs, outputs); };
    traced = trace_ && try_adding();
    if (traced) return;
    end_trace();
    trace_.emplace(step.device());
    trace_start_ = index;
    traced = try_adding();
  };
  step.run(*watched.blobs, trace);
  if (!traced || index + 1 == watched_.size()) end_trace();
}

void Replayer::end_trace() {
  constexpr size_t kWorthAGraph = 3;
  if (trace_ && trace_->tasks.size() >= kWorthAGraph) {
    std::vector<const Blob*> overwritten = overwritten_from(trace_start_, trace_->steps);
    watched_[trace_start_].tape = std::make_unique<Tape>(std::move(*trace_), std::move(overwritten), net_);
  }
  trace_.reset();
}

std::vector<const Blob*> Replayer::overwritten_from(size_t index, size_t steps) const {
  // Looking only so far ahead keeps the time linear in the length of the net.
  const size_t horizon = std::min(4 * steps + 256, watched_.size() - index);
  std::set<const Blob*> seen;
  std::vector<const Blob*> overwritten;
  for (const Watched& watched : std::span(watched_).subspan(index, horizon)) {
    if (watched.step->acts_outside()) break;  // it may read any blob, or end the run as a closed queue does
    const Schema& schema = watched.step->op().schema();
    seen.insert_range(watched.blobs->inputs);
    for (size_t i = 0; i < watched.blobs->outputs.size(); ++i) {
      const Blob* const blob = watched.blobs->outputs[i];
      if (seen.insert(blob).second && !schema.output_port(i).object) overwritten.push_back(blob);
    }
  }
  return overwritten;
}

size_t Replayer::recorded_steps() const {
  size_t count = 0;
  for (const Watched& watched : watched_)
    count += watched.tape && watched.tape->is_recorded() ? watched.tape->steps() : 0;
  return count;
}

std::string Replayer::describe() const {
  std::set<std::string> singles;
  size_t graphs = 0;
  for (size_t i = 0; i < watched_.size();) {
    const Tape* const tape = watched_[i].tape.get();
    const bool recorded = tape != nullptr && tape->is_recorded();
    recorded ? void(++graphs) : void(singles.insert(watched_[i].step->definition().type));
    i += recorded ? tape->steps() : 1;
  }
  std::string lines = text("{} of {} steps replay as {} graphs", recorded_steps(), watched_.size(), graphs);
  if (!singles.empty()) lines += text("; one by one: {}", joined(std::ranges::to<std::vector>(singles)));
  for (const std::string& obstacle : obstacles_) lines += text("\nnot recorded: {}", obstacle);
  return lines;
}

}  // namespace doppio::replay
