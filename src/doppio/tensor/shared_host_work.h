// Host memory that other libraries can reach may be shown by several Storages, such as two imports of one array.
// Queued work on it is therefore also recorded by address.
#pragma once

#include "doppio/tensor/storage.h"

namespace doppio {

void note_shared_host_work(const Storage& storage, Access access, Event event);

/// Orders `stream` after the recorded work that conflicts with an access to the storage.
void order_after_shared_host_work(const Storage& storage, Access access, Stream stream);

}  // namespace doppio
