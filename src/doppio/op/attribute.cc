#include "doppio/op/attribute.h"

namespace doppio {
namespace {

template <class T>
const T& expect(const Argument& argument) {
  const T* value = std::get_if<T>(&argument);
  if (value == nullptr) fail("expected {}, got {}", kind_of(T{}), kind_of(argument));
  return *value;
}

template <class T>
std::vector<T> expect_list(const Argument& argument) {
  return std::holds_alternative<std::monostate>(argument) ? std::vector<T>() : expect<std::vector<T>>(argument);
}

}  // namespace

void read_attribute(const Argument& argument, int64_t& field) { field = expect<int64_t>(argument); }
void read_attribute(const Argument& argument, bool& field) { field = expect<int64_t>(argument) != 0; }
void read_attribute(const Argument& argument, std::string& field) { field = expect<std::string>(argument); }

void read_attribute(const Argument& argument, float& field) {
  const auto* integer = std::get_if<int64_t>(&argument);
  field = integer != nullptr ? static_cast<float>(*integer) : static_cast<float>(expect<double>(argument));
}

void read_attribute(const Argument& argument, std::vector<int64_t>& field) { field = expect_list<int64_t>(argument); }
void read_attribute(const Argument& argument, std::vector<float>& field) {
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&argument))
    return field.assign(integers->begin(), integers->end());
  if (const auto* doubles = std::get_if<std::vector<double>>(&argument))
    return field.assign(doubles->begin(), doubles->end());
  field = expect_list<float>(argument);
}

void read_attribute(const Argument& argument, std::vector<std::string>& field) {
  field = expect_list<std::string>(argument);
}
void read_attribute(const Argument& argument, Body& field) {
  field.net = expect<std::shared_ptr<const NetDef>>(argument);
}

}  // namespace doppio
