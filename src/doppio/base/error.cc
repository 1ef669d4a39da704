#include "doppio/base/error.h"

#include <new>

#include "doppio/base/check.h"

namespace doppio {
namespace {

[[noreturn]] void rethrow_between(std::string_view before, std::string_view after) {
  try {
    throw;
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(text("{}{}{}", before, error.what(), after));
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(text("{}out of host memory{}", before, after));
  } catch (const std::exception& error) {
    fail("{}{}{}", before, error.what(), after);
  }
}

}  // namespace

void rethrow_at(std::string_view place) { rethrow_between(text("{}: ", place), ""); }
void rethrow_with(std::string_view detail) { rethrow_between("", detail); }

}  // namespace doppio
