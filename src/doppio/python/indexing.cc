#include "doppio/python/indexing.h"

#include "doppio/python/values.h"

namespace doppio::python {

Tensor indexed(Tensor tensor, nb::handle key) {
  const nb::tuple items = nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  int unnamed_axes = tensor.rank();
  int ellipses = 0;
  for (const nb::handle item : items) {
    ellipses += item.is(Py_Ellipsis) ? 1 : 0;
    unnamed_axes -= item.is(Py_Ellipsis) || item.is_none() ? 0 : 1;
  }
  if (unnamed_axes < 0 || ellipses > 1) throw nb::index_error(text("too many indices for {}", tensor).c_str());

  int axis = 0;
  for (const nb::handle item : items) {
    if (item.is(Py_Ellipsis)) {
      axis += unnamed_axes;
    } else if (item.is_none()) {
      tensor = tensor.unsqueeze(axis++);
    } else if (nb::isinstance<nb::slice>(item)) {
      const auto [start, stop, step, count] = nb::borrow<nb::slice>(item).compute(tensor.size(axis));
      tensor = tensor.slice(axis++, start, static_cast<int64_t>(count), step);
    } else if (PyIndex_Check(item.ptr()) != 0 && !nb::isinstance<nb::bool_>(item)) {
      const int64_t index = integer_from(item);
      if (index < -tensor.size(axis) || index >= tensor.size(axis)) {
        throw nb::index_error(text("index {} is out of range for size {}", index, tensor.size(axis)).c_str());
      }
      tensor = tensor.select(axis, index);
    } else {
      throw nb::type_error("a tensor is indexed with integers, slices, None and ...");
    }
  }
  checked_count(tensor.shape());
  return tensor;
}

}  // namespace doppio::python
