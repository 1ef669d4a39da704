#pragma once

#include <filesystem>

#include "doppio/base/lru_cache.h"
#include "doppio/exec/profile.h"
#include "doppio/exec/program.h"
#include "doppio/formats/tensor_files.h"

namespace doppio {

class Variant;

struct ModelOptions {
  /// It overrides the devices that the nets were saved for.
  Device device;
  Precision precision = Precision::FP32;
  /// The blobs to return. If absent, the net's external outputs, or else its results that no operator reads.
  std::optional<std::vector<std::string>> outputs;
  /// Refuse operators that would run on the host in a GPU model.
  bool strict = false;
  /// Without it the operators run one by one, as the net has them.
  bool optimize = true;
  /// They replace the init net's, and are copied. Those that the net does not read are ignored.
  std::optional<NamedTensors> weights;
  /// The folder in which the nets may read and write files. Without one they touch none.
  std::optional<std::filesystem::path> files;
};

/// A predict net with its weights. Any number of threads may run it at once.
class Model {
 public:
  Model(NetDef predict, NetDef init, const ModelOptions& options = {});
  ~Model();
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  /// What `run` must be given. It also accepts the name of a weight, to replace it for that call.
  const std::vector<std::string>& inputs() const { return input_names_; }
  const std::vector<std::string>& outputs() const { return output_names_; }
  Device device() const { return target_.device; }
  /// The types with which the init net filled inputs, for those that it filled.
  const std::map<std::string, TensorType>& placeholders() const { return placeholders_; }

  /// The inputs may be on any device. The results are contiguous, and the caller's own.
  NamedTensors run(const NamedTensors& inputs) const { return run(inputs, nullptr); }
  /// Runs each step alone, and times it.
  Profile profile(const NamedTensors& inputs) const;
  /// The steps and where they run, and the copies and memory of the last call.
  std::string explain() const;

 private:
  struct Slot {
    graph::ValueId id;
    bool wants_float32 = false;
  };

  void load_weights();
  std::shared_ptr<const Variant> make_variant(const std::vector<graph::ValueId>& replaced, bool optimize) const;
  [[noreturn]] void fail_naming(const NamedTensors& inputs) const;
  NamedTensors run(const NamedTensors& inputs, Profile* profile) const;

  Program program_;  // its weights are constants of its graph
  Target target_;
  bool optimize_;
  std::shared_ptr<const Files> files_;
  /// Whether running a call twice does no harm.
  bool repeatable_ = true;
  std::vector<std::string> input_names_;
  std::vector<std::string> output_names_;
  std::map<std::string, Slot, std::less<>> slots_;
  std::map<std::string, TensorType> placeholders_;
  std::shared_ptr<const Variant> usual_;
  /// By the weights that calls replace.
  mutable LruCache<std::vector<graph::ValueId>, Variant> others_{4};
};

/// Reads binary or text nets. An empty `init` path means that there is no init net.
Model load(const std::filesystem::path& predict, const std::filesystem::path& init = {},
           const ModelOptions& options = {});

}  // namespace doppio
