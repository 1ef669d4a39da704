#include <unistd.h>

#include <mutex>

#include "doppio/base/files.h"
#include "doppio/base/interrupt.h"
#include "doppio/exec/net.h"
#include "doppio/exec/run_plan.h"
#include "doppio/formats/caffe2.h"
#include "doppio/op/blob_lock.h"
#include "doppio/python/arrays.h"
#include "doppio/python/buffers.h"
#include "doppio/python/values.h"

namespace doppio::python {
namespace {

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// A workspace with its named nets.
class SharedWorkspace {
 public:
  explicit SharedWorkspace(const std::filesystem::path& root) : blobs_(Files::anywhere(root)) {}

  void feed(const std::string& name, nb::handle value, const nb::bytes& device_option) {
    if (nb::isinstance<nb::bytes>(value) || nb::isinstance<nb::str>(value)) {
      const std::string contents = string_from(value);
      return locked([&] { blobs_.create(name).emplace<std::string>(contents); });
    }
    ArrayCall call;
    const Tensor given = call.take(value);
    const Device device =
        given.dtype() == DType::String ? Device::cpu() : formats::parse_device_option(view_of(device_option)).device();
    Tensor copied = call.run([&] { return given.clone_to(device); });
    without_gil([&] { blobs_.set(name, std::move(copied)); });
  }

  nb::object fetch(const std::string& name) {
    const Blob found = locked([&] {
      const std::shared_ptr<Blob> blob = blobs_.find(name);
      require(blob != nullptr, "the workspace has no blob \"{}\"", name);
      return *blob;
    });
    if (found.holds<std::string>()) return nb::bytes(found.get<std::string>().data(), found.get<std::string>().size());
    require(found.holds_tensor(), "\"{}\": the blob holds {}, not a tensor", name, found);
    return to_numpy(without_gil([&] { return found.stored_tensor().clone_to(Device::cpu()); }));
  }

  std::vector<std::string> names() {
    return locked([&] { return blobs_.names(); });
  }
  bool has(const std::string& name) {
    return locked([&] { return blobs_.has(name); });
  }
  void create_blob(const std::string& name) {
    locked([&] { blobs_.create(name); });
  }

  void run_net_once(const nb::bytes& net) {
    without_gil([&, bytes = view_of(net)] { Net(formats::parse_net(bytes), blobs_).run(); });
  }
  void run_operator_once(const nb::bytes& op) {
    without_gil([&, bytes = view_of(op)] { Net(formats::parse_operator(bytes), blobs_).run(); });
  }

  void run_plan(const nb::bytes& plan) {
    without_gil([&, bytes = view_of(plan)] { doppio::run_plan(formats::parse_plan(bytes), blobs_); });
  }

  void create_net(const nb::bytes& net, bool overwrite) {
    locked([&, bytes = view_of(net)] {
      NetDef definition = formats::parse_net(bytes);
      const std::string name = definition.name;
      require(!name.empty(), "a net needs a name to be created; RunNetOnce takes one without");
      require(overwrite || !nets_.contains(name), "net \"{}\" already exists; pass overwrite=True to replace it", name);
      auto created = std::make_unique<Net>(std::move(definition), blobs_);
      nets_[name] = std::move(created);
    });
  }

  void run_net(const std::string& name, int64_t iterations) {
    const GilReleased released;
    const std::shared_ptr<Net> net = [&] {
      const std::scoped_lock lock(*blobs_.surroundings().lock);
      const auto found = nets_.find(name);
      require(found != nets_.end(), "there is no net \"{}\"; call CreateNet first", name);
      return found->second;
    }();
    for (int64_t i = 0; i < iterations; ++i) {
      if (i > 0) poll_interrupt();
      net->run();
    }
  }

 private:
  template <class Work>
  std::invoke_result_t<Work> locked(const Work& work) {
    const GilReleased released;
    const std::scoped_lock lock(*blobs_.surroundings().lock);
    return work();
  }

  Workspace blobs_;
  std::map<std::string, std::shared_ptr<Net>> nets_;
};

}  // namespace

void bind_workspace(nb::module_& module) {
  nb::class_<SharedWorkspace>(module, "Workspace")
      .def(nb::init<std::filesystem::path>())
      .def("feed", &SharedWorkspace::feed)
      .def("fetch", &SharedWorkspace::fetch)
      .def("names", &SharedWorkspace::names)
      .def("has", &SharedWorkspace::has)
      .def("create_blob", &SharedWorkspace::create_blob)
      .def("run_net_once", &SharedWorkspace::run_net_once)
      .def("run_operator_once", &SharedWorkspace::run_operator_once)
      .def("run_plan", &SharedWorkspace::run_plan)
      .def("create_net", &SharedWorkspace::create_net)
      .def("run_net", &SharedWorkspace::run_net);
  module.def("net_name", [](const nb::bytes& net) { return formats::parse_net(view_of(net)).name; });
}

}  // namespace doppio::python
