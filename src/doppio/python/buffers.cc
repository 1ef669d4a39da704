#include "doppio/python/buffers.h"

#include <array>

#include "doppio/base/integers.h"
#include "doppio/python/values.h"
#include "doppio/tensor/dlpack.h"

namespace doppio::python {
namespace {

/// The struct module's codes, in the order of DType.
constexpr std::array<const char*, kDTypeCount> kFormats = {"?", "b", "h", "i", "l", "B", "H", "e", "", "f", "d", ""};

std::optional<DType> dtype_of_buffer(const Py_buffer& buffer) {
  std::string_view format = buffer.format;
  if (format.starts_with('<') || format.starts_with('=') || format.starts_with('@')) format.remove_prefix(1);
  const auto* found = std::ranges::find(kFormats, format == "q" ? "l" : format);
  if (format.empty() || found == kFormats.end()) return std::nullopt;
  const auto dtype = static_cast<DType>(found - kFormats.begin());
  return item_size(dtype) == buffer.itemsize ? std::optional(dtype) : std::nullopt;
}

struct HeldBuffer {
  HeldBuffer() = default;
  HeldBuffer(const HeldBuffer&) = delete;
  HeldBuffer& operator=(const HeldBuffer&) = delete;
  ~HeldBuffer() {
    if (buffer.obj == nullptr || !nb::is_alive()) return;
    const GilHeld gil;
    PyBuffer_Release(&buffer);
  }

  Py_buffer buffer{};
};

struct LentBuffer {
  explicit LentBuffer(const Tensor& tensor) : held(tensor, Stream()), shape(tensor.shape()), strides(tensor.strides()) {
    for (int64_t& stride : strides) stride *= item_size(tensor.dtype());
  }

  Export held;
  Dims shape;
  Dims strides;
};

bool layout_suits(const Tensor& tensor, int flags) {
  const auto asks = [&](int request) { return (flags & request) == request; };
  if (asks(PyBUF_F_CONTIGUOUS)) return tensor.rank() <= 1 && tensor.is_contiguous();
  return tensor.is_contiguous() || (asks(PyBUF_STRIDES) && !asks(PyBUF_C_CONTIGUOUS) && !asks(PyBUF_ANY_CONTIGUOUS));
}

}  // namespace

std::optional<Tensor> from_buffer(nb::handle object) {
  if (PyObject_CheckBuffer(object.ptr()) == 0) return std::nullopt;
  auto held = std::make_shared<HeldBuffer>();
  const Py_buffer& buffer = held->buffer;
  if (PyObject_GetBuffer(object.ptr(), &held->buffer, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<DType> dtype = dtype_of_buffer(buffer);
  if (!dtype || address_of(buffer.buf) % buffer.itemsize != 0) return std::nullopt;
  if (buffer.ndim > kMaxRank) fail_rank(buffer.ndim);
  const Dims shape(std::span(buffer.shape, buffer.ndim));
  Dims strides = dense_strides(shape);
  for (int i = 0; i < buffer.ndim && buffer.strides != nullptr; ++i) {
    if (buffer.strides[i] % buffer.itemsize != 0) return std::nullopt;
    strides[i] = buffer.strides[i] / buffer.itemsize;
  }
  const Access allowed = buffer.readonly != 0 ? Access::Read : Access::Write;
  const View view(buffer.buf, *dtype, shape, strides);
  return Tensor::borrow(view, Device::cpu(), std::move(held), allowed);
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  view->obj = nullptr;
  try {
    require(nb::inst_ready(self), "the tensor is undefined");
    const Tensor tensor = *nb::inst_ptr<Tensor>(self);
    const char* format = kFormats[static_cast<size_t>(tensor.dtype())];
    const bool read_only = tensor.storage().is_read_only();
    require(tensor.device().is_cpu() && *format != '\0', "{} on {} has no buffer", tensor, tensor.device());
    require(layout_suits(tensor, flags), "the tensor is not contiguous");
    require(!read_only || (flags & PyBUF_WRITABLE) == 0, "the tensor is read-only");
    auto* lent = without_gil([&] { return new LentBuffer(tensor); });
    *view = {.buf = tensor.raw(),
             .obj = Py_NewRef(self),
             .len = tensor.bytes(),
             .itemsize = item_size(tensor.dtype()),
             .readonly = read_only ? 1 : 0,
             .ndim = (flags & PyBUF_ND) != 0 ? tensor.rank() : 1,
             .format = (flags & PyBUF_FORMAT) != 0 ? const_cast<char*>(format) : nullptr,
             .shape = (flags & PyBUF_ND) != 0 ? lent->shape.begin() : nullptr,
             .strides = (flags & PyBUF_STRIDES) == PyBUF_STRIDES ? lent->strides.begin() : nullptr,
             .suboffsets = nullptr,
             .internal = lent};
    return 0;
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_BufferError, error.what());
    return -1;
  }
}

void release_buffer(PyObject*, Py_buffer* view) { delete static_cast<LentBuffer*>(view->internal); }

nb::object to_numpy(const Tensor& tensor) {
  require(tensor.dtype() != DType::BFloat16, "NumPy has no bfloat16; convert it first, as with .to(dtype=\"float32\")");
  if (tensor.dtype() == DType::String) {
    nb::list items;
    for (const std::string& each : tensor.to_vector<std::string>()) items.append(nb::bytes(each.data(), each.size()));
    return helper("object_array")(items, to_tuple(tensor.shape()));
  }
  static nb::handle asarray;
  if (!asarray.is_valid()) asarray = nb::object(nb::module_::import_("numpy").attr("asarray")).release();
  const nb::object host = nb::cast(without_gil([&] { return tensor.to(Device::cpu()); }));
  const nb::object buffer = nb::steal(PyMemoryView_FromObject(host.ptr()));
  if (!buffer.is_valid()) throw nb::python_error();
  return asarray(buffer);
}

}  // namespace doppio::python
