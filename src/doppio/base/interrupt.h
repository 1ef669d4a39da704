#pragma once

#include <exception>

namespace doppio {

/// Carries a front end's own exception, such as Python's KeyboardInterrupt, out of a run. It is no std::exception,
/// so that nothing on the way turns it into an Error.
struct Interrupted {
  std::exception_ptr cause;
};

/// `check` throws Interrupted if the user wants a run to stop.
void set_interrupt_check(void (*check)());

/// For loops that may never end. It calls the check at most every few milliseconds.
void poll_interrupt();

}  // namespace doppio
