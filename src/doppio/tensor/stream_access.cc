#include "doppio/tensor/stream_access.h"
#include "doppio/device/recording.h"

namespace doppio {

StreamAccess::~StreamAccess() {
  try {
    if (!used_.empty()) finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a broken device fails the next call on it
  }
}

Event StreamAccess::finish() {
  const Event event = stream_.mark();
  for (const auto& [storage, access] : used_) {
    stream_.is_recording() ? Recording::keep(storage) : storage->end(access, event);
  }
  used_.clear();
  return event;
}

}  // namespace doppio
