#pragma once

#include <memory>
#include <string>
#include <typeinfo>

#include "doppio/tensor/tensor.h"

namespace doppio {

/// A named slot of a workspace. It is empty, or holds a tensor, or holds an object of any C++ type.
class Blob {
 public:
  Blob() = default;
  Blob(Tensor tensor) { set(std::move(tensor)); }

  bool empty() const { return !holds_tensor() && object_ == nullptr; }
  bool holds_tensor() const { return tensor_.defined(); }
  template <class T>
  bool holds() const {
    return object_ != nullptr && *type_ == typeid(T);
  }

  /// On the device that the blob belongs to.
  const Tensor& tensor() const;
  /// Where it is now. A result that fell back to the host stays there until something needs it on the GPU.
  const Tensor& stored_tensor() const {
    if (!holds_tensor()) fail_holding("a tensor");
    return tensor_;
  }
  /// The tensor itself if it is on the host, and belongs there. Otherwise null.
  Tensor* host_tensor() { return holds_tensor() && home_.is_cpu() && tensor_.device().is_cpu() ? &tensor_ : nullptr; }
  template <class T>
  T& get() const {
    if (!holds<T>()) fail_holding(type_name(typeid(T)));
    return *static_cast<T*>(object_.get());
  }

  template <class T>
  std::shared_ptr<T> share() const {
    return {object_, &get<T>()};
  }

  void set(Tensor tensor) {
    const Device home = tensor.defined() ? tensor.device() : Device();
    set(std::move(tensor), home);
  }
  void set(Tensor&& tensor, Device home) {
    tensor_ = std::move(tensor);
    home_ = home;
    object_.reset();
  }
  template <class T, class... Args>
  T& emplace(Args&&... args) {
    static_assert(!std::is_same_v<T, Tensor>, "use set");
    object_ = std::make_shared<T>(std::forward<Args>(args)...);
    type_ = &typeid(T);
    tensor_ = {};
    return get<T>();
  }
  void clear() { set({}); }

  /// What it holds, for messages.
  friend std::string to_string(const Blob& blob);

 private:
  static std::string type_name(const std::type_info& type);
  [[noreturn]] void fail_holding(const std::string& wanted) const;

  mutable Tensor tensor_;
  Device home_;
  std::shared_ptr<void> object_;
  const std::type_info* type_ = nullptr;
};

/// The blobs of one step.
struct Binding {
  std::vector<Blob*> inputs;
  std::vector<Blob*> outputs;
  /// Those that nothing reads after the step, which clears them.
  std::vector<Blob*> dying;
};

}  // namespace doppio
