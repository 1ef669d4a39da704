#include "doppio/base/integers.h"
#include "doppio/python/arrays.h"
#include "doppio/python/buffers.h"
#include "doppio/python/capsules.h"
#include "doppio/python/indexing.h"
#include "doppio/python/values.h"
#include "doppio/tensor/copy.h"

namespace doppio::python {
namespace {

// Methods that release the GIL take the tensor by value, since another thread may resize the object meanwhile.

Memory memory_of_flag(bool pinned) { return pinned ? Memory::Pinned : Memory::Ordinary; }

Tensor full(nb::handle shape, nb::handle value, nb::handle dtype, nb::handle device, bool pinned) {
  const Dims sizes = dims_from(shape);
  const Scalar scalar = scalar_from(value);
  const DType type = dtype_from(dtype);
  const Device place = device_from(device);
  return without_gil([&] { return Tensor::full(sizes, scalar, type, place, memory_of_flag(pinned)); });
}

Tensor to(nb::handle array, nb::handle device, nb::handle dtype, bool non_blocking) {
  ArrayCall call;
  Tensor tensor = call.take(array);
  const Device place = device.is_none() ? tensor.device() : device_from(device);
  const DType type = dtype.is_none() ? tensor.dtype() : dtype_from(dtype);
  if (place == tensor.device() && type == tensor.dtype()) return tensor;
  return call.run([&] { return tensor.to(place, type, mode_of(non_blocking)); });
}

void bind_creation(nb::module_& module) {
  module.def(
      "asarray", [](nb::handle array, nb::handle dtype, nb::handle device) { return to(array, device, dtype, false); },
      "array"_a.none(), "dtype"_a = nb::none(), "device"_a = nb::none(),
      "A Tensor from NumPy, DLPack, a buffer or nested lists. It shares their memory where it can.");
  module.def(
      "from_dlpack", [](nb::handle array) { return tensor_from(array); }, "array"_a, "Shares another library's array.");
  module.def(
      "empty",
      [](nb::handle shape, nb::handle dtype, nb::handle device, bool pinned) {
        const Dims sizes = dims_from(shape);
        const DType type = dtype_from(dtype);
        const Device place = device_from(device);
        return without_gil([&] { return Tensor::empty(sizes, type, place, memory_of_flag(pinned)); });
      },
      "shape"_a, "dtype"_a = "float32", "device"_a = "cpu", "pinned"_a = false, "An uninitialised tensor.");
  module.def(
      "zeros",
      [](nb::handle shape, nb::handle dtype, nb::handle device, bool pinned) {
        return full(shape, nb::int_(0), dtype, device, pinned);
      },
      "shape"_a, "dtype"_a = "float32", "device"_a = "cpu", "pinned"_a = false, "A tensor of zeros.");
  module.def("full", full, "shape"_a, "value"_a, "dtype"_a = "float32", "device"_a = "cpu", "pinned"_a = false,
             "A tensor of one value.");

  module.def("strings", [](const nb::list& items, nb::handle shape) {
    std::vector<std::string> values;
    for (const nb::handle item : items) values.push_back(string_from(item));
    return Tensor::of(values, dims_from(shape));
  });
  module.def("reinterpret", [](const Tensor& tensor, nb::handle dtype) {
    const DType type = dtype_from(dtype);
    require(item_size(type) == item_size(tensor.dtype()), "cannot view {} as {}", tensor, type);
    return Tensor(View(tensor.raw(), type, tensor.shape(), tensor.strides()), tensor.shared_storage());
  });
}

void bind_properties(nb::class_<Tensor>& type) {
  type.def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.shape()); })
      .def_prop_ro(
          "strides", [](const Tensor& self) { return to_tuple(self.strides()); }, "In elements.")
      .def_prop_ro("dtype", [](const Tensor& self) { return to_string(self.dtype()); })
      .def_prop_ro("device", [](const Tensor& self) { return to_string(self.device()); })
      .def_prop_ro("ndim", [](const Tensor& self) { return self.rank(); })
      .def_prop_ro("size", [](const Tensor& self) { return self.count(); })
      .def_prop_ro("nbytes", [](const Tensor& self) { return self.bytes(); })
      .def_prop_ro(
          "pinned", [](const Tensor& self) { return self.storage().is_pinned(); },
          "Whether it is in doppio's pinned memory.")
      .def_prop_ro("capacity", &Tensor::capacity, "The rows it can have without moving.")
      .def("data_ptr", [](const Tensor& self) { return address_of(self.raw()); })
      .def("is_contiguous", [](const Tensor& self) { return self.is_contiguous(); })
      .def("__len__",
           [](const Tensor& self) {
             if (self.rank() == 0) throw nb::type_error("a tensor of rank 0 has no length");
             return self.size(0);
           })
      .def("__repr__", [](const Tensor& self) { return text("Tensor({}, {})", self, self.device()); });
}

void bind_views(nb::class_<Tensor>& type) {
  type.def("__getitem__", indexed, "key"_a.none())
      .def("__iter__",
           [](nb::handle self) {
             nb::len(self);
             return nb::steal(PySeqIter_New(self.ptr()));
           })
      .def("permute", [](const Tensor& self, const nb::args& axes) { return self.permute(dims_from_args(axes)); })
      .def(
          "expand",
          [](const Tensor& self, const nb::args& shape) {
            checked_count(dims_from_args(shape));
            return self.expand(dims_from_args(shape));
          },
          "Broadcasts, by NumPy's rule.")
      .def(
          "reshape",
          [](Tensor self, const nb::args& shape) {
            const Dims sizes = dims_from_args(shape);
            return without_gil([&] { return self.reshape(sizes); });
          },
          "A view where strides allow one, and a copy otherwise.");
}

void bind_copies(nb::class_<Tensor>& type) {
  type.def("to", to, "device"_a = nb::none(), "dtype"_a = nb::none(), "non_blocking"_a = false,
           "Moves and converts. The result is a contiguous copy, or the same memory if nothing changes.")
      .def("contiguous", [](Tensor self) { return without_gil([&] { return self.contiguous(); }); })
      .def(
          "clone", [](Tensor self) { return without_gil([&] { return self.clone(); }); }, "A contiguous copy.")
      .def(
          "copy_from",
          [](Tensor& self, nb::handle array, bool non_blocking) {
            ArrayCall call;
            const Tensor src = call.take(array);
            // The handle leaves the object while the GIL is open, so that it can be the sole owner of its memory.
            Tensor target = std::exchange(self, Tensor::empty({0}, self.dtype(), self.device()));
            const std::unique_ptr<Tensor, std::function<void(Tensor*)>> put_back(
                &target, [&](Tensor* held) { self = std::move(*held); });
            call.run([&] { return target.copy_from(src, mode_of(non_blocking)), true; });
          },
          "src"_a, "non_blocking"_a = false, "Keeps its device, and takes the shape, dtype and values of `src`.")
      .def(
          "__setitem__",
          [](const Tensor& self, nb::handle key, nb::handle array) {
            ArrayCall call;
            const Tensor dst = call.take(nb::cast(indexed(self, key)));
            const Tensor src = call.take(array);
            call.run([&] { return copy(dst, src); });
          },
          "key"_a.none(), "value"_a);
}

// These keep the GIL: they change the object, and a second handle would hide that it is the sole owner.
void bind_growth(nb::class_<Tensor>& type) {
  type.def("extend", &Tensor::extend, "rows"_a, "growth_pct"_a = Tensor::kDefaultGrowthPct,
           "Adds uninitialised rows. If they do not fit, the capacity grows by at least `growth_pct` percent.")
      .def("extend_to", &Tensor::extend_to, "rows"_a, "growth_pct"_a = Tensor::kDefaultGrowthPct)
      .def("reserve", &Tensor::reserve, "rows"_a, "Makes room for this many rows, and keeps the data.")
      .def("shrink_to", &Tensor::shrink_to, "rows"_a, "Drops the last rows, and keeps the memory.")
      .def(
          "resize", [](Tensor& self, const nb::args& shape) { self.resize(dims_from_args(shape)); },
          "Takes any shape, and keeps as many of the first elements as fit.");
}

void bind_exports(nb::class_<Tensor>& type) {
  type.def(
          "numpy", [](const Tensor& self) { return to_numpy(Tensor(self)); },
          "Shares a host tensor's memory, and downloads a GPU tensor.")
      .def("__dlpack__", dlpack_method, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](const Tensor& self) { return dlpack_device(self.device()); })
      .def(
          "__array__",
          [](nb::handle self, nb::handle dtype, nb::handle copy) { return helper("to_array")(self, dtype, copy); },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("tolist", [](nb::handle self) { return helper("readable")(self).attr("tolist")(); })
      .def("item", [](nb::handle self) { return helper("readable")(self).attr("item")(); })
      .def("__contains__",
           [](nb::handle self, nb::handle value) { return helper("readable")(self).attr("__contains__")(value); })
      .def("__bool__", [](nb::handle self) { return nb::bool_(helper("readable")(self)); })
      .def("__float__", [](nb::handle self) { return nb::float_(self.attr("item")()); })
      .def("__int__", [](nb::handle self) { return nb::int_(self.attr("item")()); })
      .def("__reduce__", [](nb::handle self) { return helper("reduce")(self); });
}

}  // namespace

void bind_tensor(nb::module_& module) {
  static const PyType_Slot kSlots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                       {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
                                       {0, nullptr}};
  nb::class_<Tensor> type(module, "Tensor", "A strided view of memory on the host or a GPU.", nb::type_slots(kSlots));
  bind_properties(type);
  bind_views(type);
  bind_copies(type);
  bind_growth(type);
  bind_exports(type);
  bind_creation(module);
}

}  // namespace doppio::python
