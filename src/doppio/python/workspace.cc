#include <unistd.h>

#include <mutex>
#include <ranges>

#include "doppio/base/files.h"
#include "doppio/base/interrupt.h"
#include "doppio/exec/net.h"
#include "doppio/exec/run_plan.h"
#include "doppio/formats/caffe2.h"
#include "doppio/formats/messages.h"
#include "doppio/op/blob_lock.h"
#include "doppio/python/arrays.h"
#include "doppio/python/buffers.h"
#include "doppio/python/values.h"

namespace doppio::python {
namespace {

/// A workspace with its named nets.
class SharedWorkspace {
 public:
  explicit SharedWorkspace(const std::filesystem::path& root) : blobs_(Files::anywhere(root)) {}
  explicit SharedWorkspace(const SharedWorkspace* parent) : blobs_(&parent->blobs_) {}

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
    const Blob found = contents(name);
    if (found.holds<std::string>()) return to_bytes(found.get<std::string>());
    require(found.holds_tensor(), "\"{}\": the blob holds {}, not a tensor", name, found);
    return to_numpy(without_gil([&] { return found.stored_tensor().clone_to(Device::cpu()); }));
  }

  /// Shares the blob's tensor, if it holds one.
  std::optional<Tensor> tensor(const std::string& name) {
    const Blob found = contents(name);
    return found.holds_tensor() ? std::optional(found.stored_tensor()) : std::nullopt;
  }

  nb::bytes serialize(const std::string& name, const std::string& saved_name) {
    const Blob found = contents(name);
    return to_bytes(without_gil([&] { return formats::serialize_blob(saved_name, found); }));
  }
  void deserialize(const std::string& name, const nb::bytes& bytes) {
    locked([&, view = view_of(bytes)] {
      Blob parsed = formats::parse_blob(view, *blobs_.surroundings().files);
      blobs_.create(name) = std::move(parsed);
    });
  }

  void clear(const std::string& name) {
    locked([&] { existing(name)->clear(); });
  }
  bool erase(const std::string& name) {
    return locked([&] { return blobs_.erase(name); });
  }
  void set_precision(std::string_view name) { blobs_.set_precision(parse_precision(name)); }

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
    const PlanDef definition = without_gil([bytes = view_of(plan)] { return formats::parse_plan(bytes); });
    without_gil([&] { doppio::run_plan(definition, blobs_); });
    locked([&] {
      for (const NetDef& net : definition.nets) nets_[net.name] = {nullptr, net};
    });
  }

  /// Returns its name.
  std::string create_net(const nb::bytes& net, bool overwrite) {
    return locked([&, bytes = view_of(net)] {
      NetDef definition = formats::parse_net(bytes);
      std::string name = definition.name;
      require(!name.empty(), "a net needs a name to be created; RunNetOnce takes one without");
      require(overwrite || !nets_.contains(name) || !nets_[name].built,
              "net \"{}\" already exists; pass overwrite=True to replace it", name);
      auto built = std::make_unique<Net>(std::move(definition), blobs_);
      nets_[name] = {std::move(built)};
      return name;
    });
  }

  std::vector<std::string> net_names() {
    return locked([&] {
      const auto names = std::views::keys(nets_);
      return std::ranges::to<std::vector>(names);
    });
  }

  void run_net(const std::string& name, int64_t iterations) {
    const GilReleased released;
    const std::shared_ptr<Net> net = created(name);
    for (int64_t i = 0; i < iterations; ++i) {
      if (i > 0) poll_interrupt();
      net->run();
    }
  }

  /// Runs the net once, and gives each step's position, type and nanoseconds.
  nb::list profile_net(const std::string& name) {
    constexpr double kNanosecondsPerSecond = 1e9;
    Profile profile;
    without_gil([&] { created(name)->run(&profile); });
    nb::list steps;
    for (const StepTime& step : profile)
      steps.append(
          nb::make_tuple(step.position, step.type, static_cast<int64_t>(step.seconds * kNanosecondsPerSecond)));
    return steps;
  }

  std::string describe_graphs(const std::string& name) {
    const std::shared_ptr<Net> net = without_gil([&] { return created(name); });
    return locked([&] { return net->replayer() != nullptr ? net->replayer()->describe() : ""; });
  }

 private:
  /// As in Caffe2, a plan leaves its nets behind. They are built again only if they are run.
  struct NamedNet {
    std::shared_ptr<Net> built;
    NetDef planned;
  };

  std::shared_ptr<Blob> existing(const std::string& name) const {
    std::shared_ptr<Blob> blob = blobs_.find(name);
    require(blob != nullptr, "the workspace has no blob \"{}\"", name);
    return blob;
  }
  Blob contents(const std::string& name) {
    return locked([&] { return *existing(name); });
  }

  std::shared_ptr<Net> created(const std::string& name) {
    const std::scoped_lock lock(*blobs_.surroundings().lock);
    const auto found = nets_.find(name);
    require(found != nets_.end(), "there is no net \"{}\"; call CreateNet first", name);
    auto& [built, planned] = found->second;
    if (!built) built = std::make_shared<Net>(planned, blobs_);
    return built;
  }

  template <class Work>
  std::invoke_result_t<Work> locked(const Work& work) {
    const GilReleased released;
    const std::scoped_lock lock(*blobs_.surroundings().lock);
    return work();
  }

  Workspace blobs_;
  std::map<std::string, NamedNet> nets_;
};

}  // namespace

void bind_workspace(nb::module_& module) {
  nb::class_<SharedWorkspace>(module, "Workspace")
      .def(nb::init<std::filesystem::path>())
      .def(nb::init<const SharedWorkspace*>(), nb::keep_alive<1, 2>())
      .def("feed", &SharedWorkspace::feed)
      .def("fetch", &SharedWorkspace::fetch)
      .def("tensor", &SharedWorkspace::tensor)
      .def("serialize", &SharedWorkspace::serialize)
      .def("deserialize", &SharedWorkspace::deserialize)
      .def("clear", &SharedWorkspace::clear)
      .def("erase", &SharedWorkspace::erase)
      .def("set_precision", &SharedWorkspace::set_precision)
      .def("net_names", &SharedWorkspace::net_names)
      .def("names", &SharedWorkspace::names)
      .def("has", &SharedWorkspace::has)
      .def("create_blob", &SharedWorkspace::create_blob)
      .def("run_net_once", &SharedWorkspace::run_net_once)
      .def("run_operator_once", &SharedWorkspace::run_operator_once)
      .def("run_plan", &SharedWorkspace::run_plan)
      .def("create_net", &SharedWorkspace::create_net)
      .def("describe_graphs", &SharedWorkspace::describe_graphs)
      .def("profile_net", &SharedWorkspace::profile_net)
      .def("run_net", &SharedWorkspace::run_net);
}

}  // namespace doppio::python
