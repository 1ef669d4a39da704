// Nets and operators as plain data.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "doppio/device/device.h"

namespace doppio {

struct NetDef;

/// The value of an attribute. Booleans are integers, and std::monostate is an empty list of any type.
using Argument = std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>, std::vector<float>,
                              std::vector<double>, std::vector<std::string>, std::shared_ptr<const NetDef>>;
using Arguments = std::map<std::string, Argument, std::less<>>;

struct DeviceOption {
  std::optional<DeviceType> type;
  std::optional<int> index;
  std::optional<uint32_t> random_seed;

  /// With the fields that it leaves unset taken from `defaults`.
  DeviceOption over(const DeviceOption& defaults) const {
    return {type ? type : defaults.type, index ? index : defaults.index,
            random_seed ? random_seed : defaults.random_seed};
  }
  Device device() const { return type == DeviceType::CUDA ? Device::cuda(index.value_or(0)) : Device::cpu(); }
};

struct OperatorDef {
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Arguments arguments;
  DeviceOption device_option;
};

struct NetDef {
  std::string name;
  std::vector<OperatorDef> operators;
  std::vector<std::string> external_inputs;
  std::vector<std::string> external_outputs;
  DeviceOption device_option;
  /// The file it came from, for messages.
  std::string origin;
};

/// How messages name a net: its file, or else its name.
std::string label_of(const NetDef& net);
/// How messages name an operator, as in `predict_net.pb: operator 14 (Tile -> "tiled")`.
std::string label_of(const NetDef& net, size_t index);

/// Whether some attribute is a net.
bool has_bodies(const OperatorDef& op);

/// The kind of value, as in "a list of integers".
std::string_view kind_of(const Argument& argument);

}  // namespace doppio
