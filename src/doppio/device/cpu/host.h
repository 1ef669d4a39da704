#pragma once

#include "doppio/device/device.h"

namespace doppio::cpu {

DeviceInfo host_info();
int64_t physical_memory();

/// Fresh pages, huge ones where the system has them. Returns null when there is no room.
void* map_pages(int64_t bytes);
void unmap_pages(void* memory, int64_t bytes);

}  // namespace doppio::cpu
