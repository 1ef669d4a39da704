// The C++ types that an attribute can have. Each reads itself from an Argument, and describes itself.
#pragma once

#include "doppio/base/check.h"
#include "doppio/op/scope.h"
#include "doppio/tensor/tensor.h"

namespace doppio {

void read_attribute(const Argument& argument, int64_t& field);
void read_attribute(const Argument& argument, bool& field);
void read_attribute(const Argument& argument, float& field);
void read_attribute(const Argument& argument, std::string& field);
void read_attribute(const Argument& argument, std::vector<int64_t>& field);
void read_attribute(const Argument& argument, std::vector<float>& field);
void read_attribute(const Argument& argument, std::vector<std::string>& field);
void read_attribute(const Argument& argument, Body& field);
/// For a value that the operator interprets itself. The definition outlives the operator.
inline void read_attribute(const Argument& argument, const Argument*& field) { field = &argument; }

template <class T>
void read_attribute(const Argument& argument, std::optional<T>& field) {
  read_attribute(argument, field.emplace());
}

struct AttributeDescription {
  std::string type;
  std::string default_value;  ///< empty if there is none to show
};

inline AttributeDescription describe_attribute(int64_t value) { return {"int", text("{}", value)}; }
inline AttributeDescription describe_attribute(bool value) { return {"bool", value ? "true" : "false"}; }
inline AttributeDescription describe_attribute(float value) { return {"float", text("{}", value)}; }
inline AttributeDescription describe_attribute(const std::string& value) { return {"string", value}; }
inline AttributeDescription describe_attribute(const std::vector<int64_t>&) { return {"ints", ""}; }
inline AttributeDescription describe_attribute(const std::vector<float>&) { return {"floats", ""}; }
inline AttributeDescription describe_attribute(const std::vector<std::string>&) { return {"strings", ""}; }
inline AttributeDescription describe_attribute(const Body&) { return {"net", ""}; }
inline AttributeDescription describe_attribute(const Argument*) { return {"any", ""}; }

template <class T>
AttributeDescription describe_attribute(const std::optional<T>&) {
  return {describe_attribute(T{}).type, ""};
}

}  // namespace doppio
