#include "doppio/base/error.h"

#include <new>

#include "doppio/base/check.h"

namespace doppio {

void rethrow_at(std::string_view place, std::string_view detail) {
  try {
    throw;
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(text("{}: {}{}", place, error.what(), detail));
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(text("{}: out of host memory{}", place, detail));
  } catch (const std::exception& error) {
    fail("{}: {}{}", place, error.what(), detail);
  }
}

}  // namespace doppio
