#include "doppio/ops/common.h"

#include "doppio/formats/caffe2.h"

namespace doppio::ops {

void read_attribute(const Argument& argument, DTypeAttribute& field) {
  if (const auto* name = std::get_if<std::string>(&argument)) {
    field.value = formats::dtype_from_name(*name);
    return;
  }
  int64_t number = 0;
  doppio::read_attribute(argument, number);
  field.value = formats::dtype_from_number(number);
}

AttributeDescription describe_attribute(DTypeAttribute attribute) {
  return {"dtype", std::string(to_string(attribute.value))};
}

int split_point(const View& tensor, int64_t axis) { return axis == tensor.rank() ? tensor.rank() : tensor.axis(axis); }

void write_integers(const View& vector, std::span<const int64_t> values) {
  dispatch(Indices{}, vector.dtype(), [&]<class T>() {
    for (size_t i = 0; i < values.size(); ++i) {
      require(std::in_range<T>(values[i]), "size {} does not fit in {}", values[i], vector.dtype());
      vector.raw<T>()[i] = static_cast<T>(values[i]);
    }
  });
}

}  // namespace doppio::ops
