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

void Blob::fail_holding(const std::string& wanted) const {
  fail("the blob holds {}, not {}", holds_tensor() ? "a tensor" : empty() ? "nothing" : type_name(*type_), wanted);
}

}  // namespace doppio
