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

/// These rethrow the exception being handled as an Error or OutOfMemory, with "`place`: " before its message or
/// `detail` after it. What is no std::exception passes unchanged.
[[noreturn]] void rethrow_at(std::string_view place);
[[noreturn]] void rethrow_with(std::string_view detail);

}  // namespace doppio
