#pragma once

#include <memory>
#include <string>
#include <typeinfo>

#include "doppio/tensor/tensor.h"

namespace doppio {

/// A named slot of a workspace. It is empty, or holds a tensor, or holds an object of any C++ type.
class Blob {
 public:
  bool empty() const { return !holds_tensor() && object_ == nullptr; }
  bool holds_tensor() const { return tensor_.defined(); }
  template <class T>
  bool holds() const {
    return object_ != nullptr && *type_ == typeid(T);
  }

  const Tensor& tensor() const {
    if (!holds_tensor()) fail_holding("a tensor");
    return tensor_;
  }
  template <class T>
  T& get() const {
    if (!holds<T>()) fail_holding(type_name(typeid(T)));
    return *static_cast<T*>(object_.get());
  }

  void set(Tensor tensor) {
    tensor_ = std::move(tensor);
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

 private:
  static std::string type_name(const std::type_info& type);
  [[noreturn]] void fail_holding(const std::string& wanted) const;

  Tensor tensor_;
  std::shared_ptr<void> object_;
  const std::type_info* type_ = nullptr;
};

}  // namespace doppio
