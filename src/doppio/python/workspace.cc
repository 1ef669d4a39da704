#include <unistd.h>

#include <mutex>

#include "doppio/exec/net.h"
#include "doppio/formats/caffe2.h"
#include "doppio/python/arrays.h"
#include "doppio/python/buffers.h"
#include "doppio/python/values.h"

namespace doppio::python {
namespace {

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// A workspace with its named nets, which Python's threads use one at a time.
class SharedWorkspace {
 public:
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
    locked([&] { blobs_.set(name, std::move(copied)); });
  }

  nb::object fetch(const std::string& name) {
    std::optional<std::string> contents;
    Tensor copied;
    locked([&] {
      if (const auto blob = blobs_.find(name); blob && blob->holds<std::string>()) {
        contents = blob->get<std::string>();
      } else {
        copied = (blob && blob->holds_tensor() ? blob->stored_tensor() : blobs_.tensor(name)).clone_to(Device::cpu());
      }
    });
    return contents ? nb::bytes(contents->data(), contents->size()) : to_numpy(copied);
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
    locked([&, bytes = view_of(net)] { Net(formats::parse_net(bytes), blobs_).run(); });
  }
  void run_operator_once(const nb::bytes& op) {
    locked([&, bytes = view_of(op)] { Net(formats::parse_operator(bytes), blobs_).run(); });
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
    for (int64_t i = 0; i < iterations; ++i) {
      locked([&] {
        const auto found = nets_.find(name);
        require(found != nets_.end(), "there is no net \"{}\"; call CreateNet first", name);
        std::shared_ptr(found->second)->run();
      });
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
  }

 private:
  template <class Work>
  std::invoke_result_t<Work> locked(const Work& work) {
    const GilReleased released;
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) {
      require(holder_process_ == getpid(),
              "this process was forked while another thread was using the workspace; call ResetWorkspace");
      lock.lock();
    }
    holder_process_ = getpid();
    return work();
  }

  std::recursive_mutex mutex_;  // a Python operator may use the workspace
  std::atomic<pid_t> holder_process_ = getpid();
  Workspace blobs_;
  std::map<std::string, std::shared_ptr<Net>> nets_;
};

}  // namespace

void bind_workspace(nb::module_& module) {
  nb::class_<SharedWorkspace>(module, "Workspace")
      .def(nb::init<>())
      .def("feed", &SharedWorkspace::feed)
      .def("fetch", &SharedWorkspace::fetch)
      .def("names", &SharedWorkspace::names)
      .def("has", &SharedWorkspace::has)
      .def("create_blob", &SharedWorkspace::create_blob)
      .def("run_net_once", &SharedWorkspace::run_net_once)
      .def("run_operator_once", &SharedWorkspace::run_operator_once)
      .def("create_net", &SharedWorkspace::create_net)
      .def("run_net", &SharedWorkspace::run_net);
  module.def("net_name", [](const nb::bytes& net) { return formats::parse_net(view_of(net)).name; });
}

}  // namespace doppio::python
