#pragma once

#include "doppio/device/device.h"

namespace doppio::cpu {

DeviceInfo host_info();
int64_t physical_memory();

/// Fresh pages, huge ones where the system has them. Returns null when there is no room.
void* map_pages(int64_t bytes);
void unmap_pages(void* memory, int64_t bytes);

/// Throws OutOfMemory now, instead of after slow work has filled what there is. `what` is a plural.
void require_room(int64_t bytes, std::string_view what);

}  // namespace doppio::cpu
