#pragma once

#include <map>

#include "doppio/op/operator.h"

namespace doppio {

/// Follows dtypes and shapes through nets without running them. A blob stays unknown if its size depends on data.
class TypeInference {
 public:
  /// A blob with its values, which operators that take a shape or an axis as an input need.
  void give(const std::string& name, const Tensor& tensor) { blobs_[name] = {tensor, true}; }
  /// Without a dtype it is float32, unless its first reader takes only integers.
  void give(const std::string& name, const Dims& shape, std::optional<DType> dtype);
  void add(const NetDef& net);

  std::map<std::string, TensorType> types() const;
  /// Of the operators that refused their inputs.
  const std::vector<std::string>& errors() const { return errors_; }

 private:
  struct Known {
    Tensor tensor;
    bool has_values = false;
    bool is_dtype_open = false;
  };

  /// One for each output, with no tensor where it is unknown.
  std::vector<Known> outputs_of(const OperatorDef& definition);

  std::map<std::string, Known> blobs_;
  std::vector<std::string> errors_;
};

}  // namespace doppio
