#include "doppio/base/integers.h"
#include "doppio/base/parallel.h"
#include "doppio/device/sim/driver.h"
#include "doppio/device/sim/failures.h"
#include "doppio/python/capsules.h"
#include "doppio/python/values.h"

namespace doppio::python {
namespace {

/// What the open `with` blocks of this thread replaced.
thread_local std::vector<Stream> outer_streams;

Stream stream_from(nb::handle object, nb::handle device) {
  if (nb::isinstance<Stream>(object)) return nb::cast<Stream>(object);
  const nb::object found = helper("foreign_stream")(object, device);
  return stream_from_handle(device_from(found[0]), integer_from(found[1]));
}

void finish(const Event& event) {
  const GilReleased released;
  event.wait();
  release_finished();
}

void bind_streams(nb::module_& module) {
  nb::class_<Stream>(module, "Stream",
                     "An ordered queue of GPU work. In a `with` block it is the thread's current stream.")
      .def(
          "__init__", [](Stream* self, nb::handle device) { new (self) Stream(Stream::create(device_from(device))); },
          "device"_a = "cuda")
      .def_static("wrap", stream_from, "stream"_a, "device"_a = nb::none(),
                  "A stream of PyTorch or CuPy, or a cudaStream_t as an integer.")
      .def_prop_ro("device", [](Stream self) { return to_string(self.device()); })
      .def_prop_ro(
          "handle", [](Stream self) { return address_of(self.native()); }, "The cudaStream_t, as an integer.")
      .def("__cuda_stream__", [](Stream self) { return std::pair(0, address_of(self.native())); })
      .def("record", &Stream::record, "An event at the end of the work queued so far.")
      .def("wait", &Stream::wait, "event"_a, nb::call_guard<GilReleased>(), "Orders later work after the event.")
      .def(
          "wait", [](Stream self, Stream other) { self.wait(other.mark()); }, "stream"_a, nb::call_guard<GilReleased>())
      .def("synchronize", [](Stream self) { finish(self.mark()); })
      .def("__enter__",
           [](Stream self) {
             outer_streams.push_back(self.make_current());
             return self;
           })
      .def("__exit__",
           [](Stream, const nb::args&) {
             require(!outer_streams.empty(), "this thread has no open stream block");
             outer_streams.back().make_current();
             outer_streams.pop_back();
           })
      .def(
          "__eq__", [](Stream self, Stream other) { return self == other; }, nb::is_operator())
      .def("__hash__", [](Stream self) { return address_of(self.native()); })
      .def("__repr__", [](Stream self) { return text("Stream({}, {:#x})", self.device(), address_of(self.native())); });

  const auto record = [](nb::handle stream) {
    return (stream.is_none() ? Stream::current(device_from(nb::str("cuda"))) : stream_from(stream, nb::none()))
        .record();
  };
  nb::class_<Event>(module, "Event", "A point in a stream's work. A new one has already happened.")
      .def(nb::init<>())
      .def(
          "record", [record](Event& self, nb::handle stream) { self = record(stream); }, "stream"_a = nb::none(),
          "Moves it to the end of a stream's work so far. The default is the current stream.")
      .def("done", [](Event self) { return without_gil([&] { return self.done(); }); })
      .def("wait", [](Event self) { finish(self); }, "Blocks until it has happened.");

  module.def(
      "current_stream", [](nb::handle device) { return Stream::current(device_from(device)); }, "device"_a = "cuda");
  module.def(
      "synchronize",
      [](nb::handle device) {
        const Device place = device_from(device);
        const GilReleased released;
        synchronize(place);
        release_finished();
      },
      "device"_a = "cuda", "Waits for all work on the device.");
}

nb::dict stats_as_dict() {
  nb::dict pools;
  for (const auto& [name, stats] : without_gil(memory_stats)) {
    nb::dict pool;
    pool["used_bytes"] = stats.used_bytes;
    pool["cached_bytes"] = stats.cached_bytes;
    pool["peak_bytes"] = stats.peak_bytes;
    pool["system_allocations"] = stats.system_allocations;
    pool["cache_limit"] = stats.cache_limit;
    pool["total_limit"] = stats.total_limit;
    pools[name.c_str()] = pool;
  }
  return pools;
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_streams(module);
  module.def("gpu_count", gpu_count,
             "Counts the GPUs without starting CUDA, so a child forked afterwards can use them.");
  module.def("has_gpu", has_gpu);
  module.def("simulated_waits", sim::waits);
  module.def("inject_failures", sim::inject_failures, "after"_a, "count"_a);
  module.def("device_name", [](nb::handle device) { return to_string(device_from(device)); });
  module.def("device_info", [](nb::handle device) {
    const DeviceInfo info = device_info(device_from(device));
    return nb::make_tuple(info.name, info.memory_bytes, info.processors, info.compute_capability);
  });
  module.def("num_threads", num_threads);
  module.def("set_num_threads", set_num_threads, "count"_a, "Sets the CPU threads that one call may use.");
  module.def("memory_stats", stats_as_dict, "Bytes by pool: cpu, pinned, staging, and cuda:N for each GPU in use.");
  module.def("empty_cache", empty_cache, nb::call_guard<GilReleased>(), "Returns all cached memory to the system.");
  module.def(
      "set_memory_limits",
      [](std::optional<int64_t> cached, std::optional<int64_t> pinned) {
        if (cached) set_cache_limit(*cached);
        if (pinned) set_pinned_limit(*pinned);
      },
      nb::kw_only(), "cached"_a = nb::none(), "pinned"_a = nb::none(), nb::call_guard<GilReleased>(),
      "Bounds, in bytes, the freed memory that each pool keeps, and all pinned tensors together with their cache.");
}

}  // namespace doppio::python
