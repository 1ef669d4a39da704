#pragma once

#include <stdexcept>
#include <string_view>

namespace doppio {

/// Every failure that doppio reports.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// Rethrows the exception being handled as an Error or OutOfMemory that reads "`place`: message`detail`".
[[noreturn]] void rethrow_at(std::string_view place, std::string_view detail = {});

}  // namespace doppio
