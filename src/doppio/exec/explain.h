#pragma once

#include "doppio/exec/session.h"

namespace doppio {

/// For people: each step with its place and the operators merged into it, then the plan that each stretch used last.
std::string explain_steps(const graph::Graph& graph, const Session& session, Device device);

}  // namespace doppio
