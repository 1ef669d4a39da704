#include "doppio/tensor/stream_access.h"

namespace doppio {

StreamAccess::~StreamAccess() {
  try {
    if (!used_.empty()) finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a broken device fails the next call on it
  }
}

Event StreamAccess::finish() {
  const Event event = stream_.mark();
  for (const auto& [storage, access] : used_) storage->end(access, event);
  used_.clear();
  return event;
}

}  // namespace doppio
