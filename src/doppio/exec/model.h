#pragma once

#include <filesystem>
#include <map>

#include "doppio/base/fork_safe_mutex.h"
#include "doppio/exec/program.h"
#include "doppio/formats/tensor_files.h"

namespace doppio {

class Session;

struct ModelOptions {
  /// It overrides the devices that the nets were saved for.
  Device device;
  Precision precision = Precision::FP32;
  /// The blobs to return. If absent, the net's external outputs, or else its results that no operator reads.
  std::optional<std::vector<std::string>> outputs;
  /// Refuse operators that would run on the host in a GPU model.
  bool strict = false;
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

  /// The inputs may be on any device. The results are contiguous, and the caller's own.
  NamedTensors run(const NamedTensors& inputs) const;

  /// The steps and where they run.
  std::string explain() const;

 private:
  struct Slot {
    graph::ValueId id;
    Blob weight;  ///< empty for an input
    bool wants_float32 = false;
  };

  void load_weights();
  std::unique_ptr<Session> take_session() const;
  void feed(Session& session, const NamedTensors& inputs) const;

  Program program_;
  Target target_;
  std::vector<std::string> input_names_;
  std::vector<std::string> output_names_;
  std::map<std::string, Slot, std::less<>> slots_;
  mutable ForkSafeMutex mutex_;
  mutable std::vector<std::unique_ptr<Session>> idle_sessions_;
};

/// Reads binary or text nets. An empty `init` path means that there is no init net.
Model load(const std::filesystem::path& predict, const std::filesystem::path& init = {},
           const ModelOptions& options = {});

}  // namespace doppio
