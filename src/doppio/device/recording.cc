#include "doppio/device/recording.h"
#include "doppio/base/finally.h"

namespace doppio {
namespace {

thread_local Recording* active = nullptr;

}  // namespace

Recording::Recording(Device device, Order order, FunctionRef<void(size_t)> queue) {
  const Stream stream = Stream::for_recording(device);
  const StreamScope scope(stream);
  active = this;
  const Finally deactivate([] { active = nullptr; });
  graph_ = gpu_driver().capture(device.index, stream.native(), order, queue);
}

void Recording::keep(std::shared_ptr<const void> used) {
  if (active != nullptr) active->kept_.push_back(std::move(used));
}

}  // namespace doppio
