#include "doppio/op/blob.h"

#include <cxxabi.h>

#include <cstdlib>

#include "doppio/base/check.h"

namespace doppio {

std::string Blob::type_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                    std::free);
  return name ? name.get() : type.name();
}

const Tensor& Blob::tensor() const {
  if (stored_tensor().device() != home_) tensor_ = tensor_.to(home_);
  return tensor_;
}

std::string to_string(const Blob& blob) {
  return blob.holds_tensor() ? to_string(blob.tensor_) : blob.empty() ? "nothing" : Blob::type_name(*blob.type_);
}

void Blob::fail_holding(const std::string& wanted) const { fail("the blob holds {}, not {}", *this, wanted); }

}  // namespace doppio
