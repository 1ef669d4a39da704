#include "doppio/exec/executor.h"
#include "doppio/kernels/stopwatch.h"

namespace doppio {

Step& Executor::add(const OperatorDef& definition, size_t position, Binding blobs, Workspace* workspace) {
  const Device device = around_.target.device;
  const DeviceOption option =
      definition.device_option.over(net_->device_option).over({device.type, device.index, around_.random_seed});
  const Step::Placement placement{{around_.binding ? device : option.device(), around_.target.precision},
                                  around_.binding,
                                  option.random_seed,
                                  around_.position + static_cast<uint32_t>(position),
                                  true,
                                  around_.surroundings};
  try {
    Step step(definition, placement);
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

void Executor::run_step(Entry& entry, Profile* profile) {
  Step& step = *entry.step;
  try {
    if (profile == nullptr) return step.run(entry.blobs);
    const OperatorDef& op = step.definition();
    profile->push_back({entry.position, op.type, op.outputs.empty() ? "" : op.outputs[0], step.device(),
                        kernels::seconds_of(Stream::current(step.device()), [&] { step.run(entry.blobs); })});
  } catch (...) {
    raise_faults();  // an earlier operator's may be the cause
    rethrow_at(label_of(*net_, entry.position));
  }
}

bool Executor::try_shortcut(const Entry& entry, Profile* profile) {
  try {
    return entry.shortcut(profile);
  } catch (...) {
    raise_faults();
    throw;
  }
}

void Executor::run(Profile* profile) {
  release_finished();
  bool unchecked = false;
  size_t done_ahead = 0;
  for (Entry& entry : entries_) {
    if (!entry.step) {
      for (const auto& [to, from] : entry.moves) *to = *from;
      for (Blob* blob : entry.blobs.dying) blob->clear();
      continue;
    }
    if (entry.step->acts_outside() && std::exchange(unchecked, false)) raise_faults();
    if (entry.skipped > 0 && try_shortcut(entry, profile)) done_ahead = entry.skipped;
    done_ahead > 0 ? void(--done_ahead) : run_step(entry, profile);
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
