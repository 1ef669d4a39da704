#include "doppio/python/torch.h"

#include "doppio/python/capsules.h"
#include "doppio/python/values.h"

namespace doppio::python {

const Torch* Torch::if_imported() {
  static const Torch* instance = nullptr;  // guarded by the GIL, and never destroyed
  if (instance != nullptr) return instance;
  static PyObject* const name = PyUnicode_InternFromString("torch");
  const nb::handle module = PyDict_GetItem(PyImport_GetModuleDict(), name);
  if (module.is_valid() && nb::hasattr(module, "from_dlpack")) instance = new Torch(nb::borrow(module));
  return instance;
}

Torch::Torch(nb::object module)
    : module_(std::move(module)),
      tensor_type_(module_.attr("Tensor")),
      to_dlpack_(module_.attr("to_dlpack")),
      from_dlpack_(module_.attr("from_dlpack")),
      empty_like_(module_.attr("empty_like")) {}

Tensor Torch::share(nb::handle tensor, Access access) const {
  require(!nb::cast<bool>(tensor.attr(requires_grad_)),
          "the torch tensor requires grad, which doppio would lose; pass tensor.detach() if that is what you want");
  // Such a tensor's memory holds the negatives of its values.
  if (nb::cast<bool>(tensor.attr(is_neg_)())) {
    require(access == Access::Read, "cannot write into a torch tensor whose negative bit is set");
    return share(tensor.attr("resolve_neg")(), access);
  }
  Tensor shared = from_capsule(to_dlpack_(tensor));
  if (shared.device().is_gpu()) shared.storage().end(Access::Write, current_stream(shared.device()).mark());
  return shared;
}

nb::object Torch::wrap(const Tensor& host) const { return from_dlpack_(to_capsule(host, Stream(), false)); }

nb::object Torch::empty_like(nb::handle like, Device device, DType dtype) const {
  require(!gpus_are_simulated(), "torch cannot use a simulated GPU; pass dp.asarray(tensor)");
  nb::object& place = devices_[device.index];
  if (!place.is_valid()) place = module_.attr("device")(to_string(device));
  nb::object& type = dtypes_[static_cast<size_t>(dtype)];
  if (!type.is_valid()) type = module_.attr(nb::cast(to_string(dtype)));
  try {
    return empty_like_(like, "device"_a = place, "dtype"_a = type);
  } catch (const nb::python_error& error) {
    if (!error.matches(module_.attr("cuda").attr("OutOfMemoryError"))) throw;
    empty_cache();
  }
  return empty_like_(like, "device"_a = place, "dtype"_a = type);
}

Tensor Torch::view_of_fresh(nb::handle tensor, const Dims& shape, DType dtype, Device device) const {
  const View view(PyLong_AsVoidPtr(tensor.attr(data_ptr_)().ptr()), dtype, shape, dims_from(tensor.attr(stride_)()));
  return Tensor::borrow(view, device, nullptr);
}

void Torch::bump_version(nb::handle tensor) const {
  if (!increment_version_.is_valid())
    increment_version_ = module_.attr("autograd").attr("graph").attr("increment_version");
  increment_version_(tensor);
}

Stream Torch::current_stream(Device device) const {
  // torch.cuda.current_stream takes several microseconds. This is what Triton and torch.compile call.
  if (!raw_stream_.is_valid()) raw_stream_ = module_.attr("_C").attr("_cuda_getCurrentRawStream");
  return stream_from_handle(device, nb::cast<int64_t>(raw_stream_(device.index)));
}

Device Torch::current_device() const {
  const nb::object cuda = module_.attr("cuda");
  return Device::cuda(nb::cast<bool>(cuda.attr("is_initialized")()) ? nb::cast<int>(cuda.attr("current_device")()) : 0);
}

}  // namespace doppio::python
