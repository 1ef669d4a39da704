#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "doppio/base/check.h"
#include "doppio/python/gil.h"
#include "doppio/tensor/tensor.h"

namespace doppio::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

void bind_devices(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_transfers(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_python_operators(nb::module_& module);
void bind_model(nb::module_& module);
void bind_workspace(nb::module_& module);
void bind_nets(nb::module_& module);
void bind_databases(nb::module_& module);

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes to_bytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

template <class Work>
auto without_gil(const Work& work) {
  const GilReleased released;
  return work();
}

inline CopyMode mode_of(bool non_blocking) { return non_blocking ? CopyMode::NonBlocking : CopyMode::Blocking; }

}  // namespace doppio::python
