#include "doppio/base/dtype.h"

#include <vector>

#include "doppio/base/check.h"

namespace doppio {
namespace {

constexpr std::array<std::string_view, kDTypeCount> kNames = {"bool",     "int8",    "int16",   "int32",
                                                              "int64",    "uint8",   "uint16",  "float16",
                                                              "bfloat16", "float32", "float64", "string"};

}  // namespace

std::string_view to_string(DType dtype) { return kNames[static_cast<size_t>(dtype)]; }

DType parse_dtype(std::string_view name) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (kNames[i] == name) return static_cast<DType>(i);
  }
  fail("dtype {} is not supported; doppio has {}", name, joined(kNames));
}

std::string to_string(DTypeSet set) {
  std::vector<std::string_view> names;
  for (int i = 0; i < kDTypeCount; ++i) {
    if (set.contains(static_cast<DType>(i))) names.push_back(kNames[i]);
  }
  return joined(names);
}

void fail_dtype(DType got, DTypeSet accepted) { fail("got {}, but takes only {}", got, accepted); }

}  // namespace doppio
