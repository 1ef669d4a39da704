// std::regex recurses once for each state of a pattern, and its own limit on them could overflow the stack.
// All of doppio must agree on the limit, so only this file includes the library's header.
#pragma once

#define _GLIBCXX_REGEX_STATE_LIMIT 8192  // NOLINT(bugprone-reserved-identifier)

#include <regex>
