#pragma once

#include "doppio/exec/net.h"
#include "doppio/op/plan_definition.h"

namespace doppio {

/// Builds the plan's nets on the workspace, and runs its steps in order. The first failure ends them all.
void run_plan(const PlanDef& plan, Workspace& workspace);

}  // namespace doppio
