// Caffe2's files, as doppio's plain structs.
#pragma once

#include <filesystem>

#include "doppio/base/dtype.h"
#include "doppio/op/definition.h"
#include "doppio/op/plan_definition.h"

namespace doppio::formats {

/// Reads a NetDef, binary or text.
NetDef read_net(const std::filesystem::path& path);

/// These take serialized messages.
NetDef parse_net(std::string_view bytes);
OperatorDef parse_operator(std::string_view bytes);
PlanDef parse_plan(std::string_view bytes);
DeviceOption parse_device_option(std::string_view bytes);
std::string serialize(const NetDef& net);

/// From a TensorProto.DataType.
DType dtype_from_number(int64_t number);
/// From Caffe2's name, in any case, or doppio's.
DType dtype_from_name(std::string_view name);

}  // namespace doppio::formats
