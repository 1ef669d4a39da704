// All of the C++ interface. For tensors and copies alone, include doppio/tensor/copy.h and link doppio::tensor.
#pragma once

#include "doppio/base/config.h"
#include "doppio/base/error.h"
#include "doppio/base/files.h"
#include "doppio/base/parallel.h"
#include "doppio/exec/call.h"
#include "doppio/exec/model.h"
#include "doppio/exec/net.h"
#include "doppio/exec/run_plan.h"
#include "doppio/formats/caffe2.h"
#include "doppio/formats/tensor_files.h"
#include "doppio/graph/gradients.h"
#include "doppio/ops/plugin.h"
#include "doppio/tensor/batch.h"
#include "doppio/tensor/copy.h"
#include "doppio/tensor/dlpack.h"
