#include "doppio/exec/executor.h"
#include "doppio/kernels/stopwatch.h"

namespace doppio {

Step::Placement Executor::placement_of(const OperatorDef& definition, size_t position) const {
  const Device device = around_.target.device;
  const DeviceOption option =
      definition.device_option.over(net_->device_option).over({device.type, device.index, around_.random_seed});
  return {{around_.binding ? device : option.device(), around_.target.precision},
          around_.binding,
          option.random_seed,
          around_.position + static_cast<uint32_t>(position),
          true,
          around_.surroundings};
}

Step& Executor::add(const OperatorDef& definition, size_t position, Binding blobs, Workspace* workspace) {
  try {
    Step step(definition, placement_of(definition, position));
    require(step.output_count() == blobs.outputs.size(), "it has no output");
    if (workspace != nullptr) step.prepare(*workspace);
    return *entries_.emplace_back(Entry{std::move(step), std::move(blobs), position}).step;
  } catch (const std::exception&) {
    rethrow_at(label_of(*net_, position));
  }
}

void Executor::add_moves(std::vector<std::pair<Blob*, const Blob*>> moves, std::vector<Blob*> cleared) {
  entries_.push_back({.blobs = {.dying = std::move(cleared)}, .moves = std::move(moves)});
}

void Executor::add_shortcut(size_t first, size_t count, Shortcut shortcut) {
  entries_[first].shortcut = std::move(shortcut);
  entries_[first].skipped = count;
}

void Executor::replay_steady_steps() {
  if (std::ranges::none_of(entries_, [](const Entry& entry) { return entry.step->device().is_gpu(); })) return;
  replayer_.emplace(*net_);
  for (Entry& entry : entries_) replayer_->add(*entry.step, entry.blobs, entry.position);
}

void Executor::run_step(Entry& entry, size_t index, Profile* profile) {
  Step& step = *entry.step;
  try {
    if (profile == nullptr) return replayer_ ? replayer_->run(index) : step.run(entry.blobs);
    const OperatorDef& op = step.definition();
    profile->push_back({entry.position, op.type, op.outputs.empty() ? "" : op.outputs[0], step.device(),
                        kernels::seconds_of(Stream::current(step.device()), [&] { step.run(entry.blobs); })});
  } catch (...) {
    raise_faults();  // an earlier operator's may be the cause
    rethrow_at(label_of(*net_, entry.position));
  }
}

size_t Executor::try_shortcut(const Entry& entry, size_t index, Profile* profile) {
  try {
    if (replayer_) return profile == nullptr ? replayer_->try_replaying(index) : 0;
    return entry.shortcut(profile) ? entry.skipped : 0;
  } catch (...) {
    raise_faults();
    throw;
  }
}

void Executor::run(Profile* profile) {
  release_finished();
  bool unchecked = false;
  size_t done_ahead = 0;
  size_t next = 0;
  for (Entry& entry : entries_) {
    const size_t index = next++;
    if (!entry.step) {
      for (const auto& [to, from] : entry.moves) *to = *from;
      for (Blob* blob : entry.blobs.dying) blob->clear();
      continue;
    }
    if (entry.step->acts_outside() && std::exchange(unchecked, false)) raise_faults();
    if (done_ahead == 0 && (entry.skipped > 0 || replayer_)) done_ahead = try_shortcut(entry, index, profile);
    done_ahead > 0 ? void(--done_ahead) : run_step(entry, index, profile);
    unchecked |= entry.step->may_have_fault();
  }
  if (unchecked) raise_faults();
}

void Executor::raise_faults() {
  std::string first;
  for (Entry& entry : entries_) {
    try {
      if (entry.step && entry.step->may_have_fault()) entry.step->raise_fault();
    } catch (const Error& error) {
      if (!first.empty()) continue;
      std::vector<std::string> names;
      for (const std::string& name : net_->operators[entry.position].inputs) names.push_back(text("\"{}\"", name));
      first = text("{}: {}; inputs: {}", label_of(*net_, entry.position), error.what(), joined(names));
    }
  }
  if (!first.empty()) throw Error(first);
}

}  // namespace doppio
