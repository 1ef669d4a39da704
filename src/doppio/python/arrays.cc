#include "doppio/python/arrays.h"

#include <algorithm>

#include "doppio/python/buffers.h"
#include "doppio/python/capsules.h"
#include "doppio/python/torch.h"
#include "doppio/python/values.h"

namespace doppio::python {
namespace {

bool is_torch(nb::handle object) {
  const Torch* torch = Torch::if_imported();
  return torch != nullptr && torch->owns(object);
}

/// Subclasses of ndarray may mean more than their buffer says, as masked arrays do.
bool has_plain_buffer(nb::handle object) {
  static nb::handle ndarray;  // found by its name, so that NumPy need not be imported
  if (!ndarray.is_valid() && std::string_view(nb::repr(object.type()).c_str()) == "<class 'numpy.ndarray'>")
    ndarray = object.type();
  return object.type().is(ndarray) || !nb::hasattr(object, "__array_interface__");
}

}  // namespace

Tensor tensor_from(nb::handle object, Access access) {
  if (nb::isinstance<Tensor>(object)) return nb::cast<const Tensor&>(object);
  if (PyObject_CheckBuffer(object.ptr()) != 0 && has_plain_buffer(object)) {
    if (auto shared = from_buffer(object)) return *std::move(shared);
  }
  if (is_torch(object)) return Torch::if_imported()->share(object, access);
  if (PyCapsule_CheckExact(object.ptr())) return from_capsule(object);
  if (nb::hasattr(object, "__dlpack__") && !nb::hasattr(object, "__array_interface__"))
    return from_dlpack_object(object);
  return nb::cast<Tensor>(call_helper("through_numpy", object, access == Access::Write));
}

Tensor ArrayCall::take(nb::handle object, Access access) {
  Tensor tensor = tensor_from(object, access);
  const Device device = tensor.device();
  if (device.is_cpu() || !tensor.storage().is_exposed()) return tensor;
  if (is_torch(object)) {
    use_stream(Torch::if_imported()->current_stream(device));
  } else if (!std::ranges::contains(unordered_, device)) {
    unordered_.push_back(device);
  }
  return tensor;
}

NamedTensors ArrayCall::take_named(nb::handle mapping) {
  if (!nb::hasattr(mapping, "items"))
    fail("expected a dict from names to arrays, got {}", nb::inst_name(mapping).c_str());
  NamedTensors tensors;
  for (const nb::handle item : mapping.attr("items")()) {
    const std::string name = string_from(item[0]);
    try {
      tensors.emplace_back(name, take(item[1]));
    } catch (const Error&) {
      rethrow_at(text("\"{}\"", name));
    }
  }
  return tensors;
}

void ArrayCall::use_stream(Stream stream) {
  if (stream != Stream::current(stream.device())) scopes_.emplace_front(stream);
}

}  // namespace doppio::python
