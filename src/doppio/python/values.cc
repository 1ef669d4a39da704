#include "doppio/python/values.h"

#include "doppio/python/torch.h"

namespace doppio::python {

nb::object helper(const char* name) { return nb::module_::import_("doppio._arrays").attr(name); }

Device device_from(nb::handle object) {
  const auto name = nb::cast<std::string>(nb::str(object));
  if (name == "cuda" && Torch::if_imported() != nullptr && gpu_count() > 1)
    return Torch::if_imported()->current_device();
  return Device::parse(name);
}

DType dtype_from(nb::handle object) {
  const nb::object name = nb::isinstance<nb::str>(object) ? nb::borrow(object) : helper("dtype_name")(object);
  return parse_dtype(nb::cast<std::string_view>(name));
}

std::optional<DType> optional_dtype_from(nb::handle object) {
  return object.is_none() ? std::nullopt : std::optional(dtype_from(object));
}

int64_t integer_from(nb::handle object) {
  const nb::object index = nb::steal(PyNumber_Index(object.ptr()));
  if (!index.is_valid()) throw nb::python_error();
  int64_t value = 0;
  if (!nb::try_cast(index, value)) fail("{} does not fit in 64 bits", nb::str(index).c_str());
  return value;
}

Dims dims_from(nb::handle object) {
  if (!PySequence_Check(object.ptr())) return {integer_from(object)};
  if (nb::len(object) > kMaxRank) fail_rank(nb::len(object));
  Dims dims;
  for (const nb::handle item : object) dims.push_back(integer_from(item));
  return dims;
}

Dims dims_from_args(const nb::args& args) { return args.size() == 1 ? dims_from(args[0]) : dims_from(args); }

Scalar scalar_from(nb::handle object) {
  if (int64_t integer = 0; PyIndex_Check(object.ptr()) && nb::try_cast(object, integer)) return integer;
  const double value = PyFloat_AsDouble(object.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

std::string string_from(nb::handle object) {
  if (nb::isinstance<nb::str>(object)) return nb::cast<std::string>(object);
  if (!nb::isinstance<nb::bytes>(object)) fail("expected str or bytes, got {}", nb::inst_name(object).c_str());
  const auto bytes = nb::borrow<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

nb::tuple to_tuple(const Dims& dims) {
  nb::list items;
  for (const int64_t value : dims) items.append(value);
  return nb::tuple(items);
}

nb::dict to_dict(NamedTensors tensors) {
  nb::dict result;
  for (auto& [name, tensor] : tensors) result[nb::cast(name)] = std::move(tensor);
  return result;
}

}  // namespace doppio::python
