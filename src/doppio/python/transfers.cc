#include "doppio/python/arrays.h"
#include "doppio/python/torch.h"
#include "doppio/python/values.h"
#include "doppio/tensor/batch.h"
#include "doppio/tensor/copy.h"

namespace doppio::python {
namespace {

Event copy_arrays(nb::handle dst_array, nb::handle src_array, bool non_blocking, bool flat) {
  ArrayCall call;
  const Tensor src = call.take(src_array);
  const Tensor dst = call.take(dst_array, Access::Write);
  const auto work = [&] { return (flat ? copy_flat : copy)(dst, src, mode_of(non_blocking)); };
  const Event done = non_blocking ? without_gil(work) : call.run(work);
  if (const Torch* torch = Torch::if_imported(); torch != nullptr && torch->owns(dst_array))
    torch->bump_version(dst_array);
  return done;
}

/// One call of `to`, for any number of arrays.
class Move {
 public:
  Move(Device device, CopyMode mode, bool always_copy) : device_(device), mode_(mode), always_copy_(always_copy) {}

  void add(nb::handle array, std::optional<DType> dtype, bool floats_only, bool alone) {
    const Tensor source = call_.take(array);
    const DType type = floats_only ? with_floats_as(dtype, source.dtype()) : dtype.value_or(source.dtype());
    const bool unchanged = source.device() == device_ && type == source.dtype();
    const bool from_torch = !nb::isinstance<Tensor>(array) && torch_ != nullptr && torch_->owns(array);
    Item& item = items_.emplace_back();
    if (source.dtype() == DType::String && floats_only) {
      item.result = nb::cast(always_copy_ ? source.clone() : source);
    } else if (unchanged && !always_copy_) {
      item.result = from_torch ? nb::borrow(array) : nb::cast(source);
    } else if (!from_torch) {
      batch(source, type, unchanged);
    } else if (device_.is_cpu()) {
      // In the order of its memory, so that the result has the same format.
      item.order = source.may_overlap_itself() ? Dims::iota(source.rank()) : source.axis_order();
      batch(source.permute(*item.order), type, unchanged);
    } else {
      item.result = torch_->empty_like(array, device_, type);
      call_.use_stream(torch_->current_stream(device_));
      add_torch_result(torch_->view_of_fresh(item.result, source.shape(), type, device_), source, alone);
    }
  }

  nb::list finish() {
    std::vector<Tensor> moved = call_.run([&] { return transfer(); });
    nb::list results;
    for (Item& item : items_) {
      if (!item.result.is_valid())
        item.result =
            item.order ? torch_->wrap(restored(moved[item.slot], *item.order)) : nb::cast(std::move(moved[item.slot]));
      results.append(item.result);
    }
    return results;
  }

 private:
  struct Item {
    nb::object result;
    size_t slot = 0;            // in the batch, if there is no result yet
    std::optional<Dims> order;  // in which a torch tensor's axes were moved
  };

  static Tensor restored(const Tensor& permuted, const Dims& order) {
    Dims inverse = order;
    for (int i = 0; i < order.size(); ++i) inverse[order[i]] = i;
    return permuted.permute(inverse);
  }

  void batch(const Tensor& source, DType dtype, bool must_clone) {
    items_.back().slot = sources_.size();
    if (must_clone) cloned_.push_back(sources_.size());
    sources_.push_back(source);
    dtypes_.push_back(dtype);
  }

  /// Small host tensors cross the bus together, and are then dealt out to torch's own allocations.
  void add_torch_result(const Tensor& result, const Tensor& source, bool alone) {
    if (alone || source.device().is_gpu() || result.bytes() > kLargestPacked) {
      direct_.emplace_back(result, source);
      return;
    }
    const Dims order = result.axis_order();
    dealt_.push_back(result.permute(order));
    dealt_slots_.push_back(sources_.size());
    batch(source.permute(order), result.dtype(), false);
  }

  std::vector<Tensor> transfer() const {
    std::vector<Tensor> moved = to_device(sources_, dtypes_, device_, mode_);
    for (const size_t slot : cloned_) moved[slot] = moved[slot].clone();
    std::vector<Tensor> arrived;
    arrived.reserve(dealt_slots_.size());
    for (const size_t slot : dealt_slots_) arrived.push_back(moved[slot]);
    copy_into_fresh(dealt_, arrived);
    for (const auto& [result, source] : direct_) copy_safely(result, source, mode_);
    return moved;
  }

  Device device_;
  CopyMode mode_;
  bool always_copy_;
  const Torch* torch_ = Torch::if_imported();
  ArrayCall call_;
  std::vector<Item> items_;
  std::vector<Tensor> sources_;
  std::vector<DType> dtypes_;
  std::vector<size_t> cloned_;
  std::vector<Tensor> dealt_;
  std::vector<size_t> dealt_slots_;
  std::vector<std::pair<Tensor, Tensor>> direct_;
};

nb::list move_arrays(const nb::list& arrays, nb::handle device, nb::handle dtype, bool floats_only, bool non_blocking,
                     bool always_copy) {
  const std::optional<DType> type = optional_dtype_from(dtype);
  Move move(device_from(device), mode_of(non_blocking), always_copy);
  for (const nb::handle array : arrays) move.add(array, type, floats_only, arrays.size() == 1);
  return move.finish();
}

}  // namespace

void bind_transfers(nb::module_& module) {
  module.def(
      "copy", copy_arrays, "dst"_a, "src"_a, "non_blocking"_a = false, "flat"_a = false,
      "Copies into any library's array, which keeps its shape and dtype. `src` broadcasts, or with `flat` is taken\n"
      "in row-major order. With `non_blocking`, wait for the returned event before another library uses either array.");
  module.def("move_arrays", move_arrays, "arrays"_a, "device"_a.none(), "dtype"_a.none(), "floats_only"_a,
             "non_blocking"_a, "always_copy"_a);
  module.def(
      "load_tensors",
      [](const std::filesystem::path& path, nb::handle device, nb::handle dtype) {
        const Device place = device_from(device);
        const std::optional<DType> type = optional_dtype_from(dtype);
        return to_dict(without_gil([&] { return load_tensors(path, place, type); }));
      },
      "path"_a, "device"_a = "cpu", "dtype"_a = nb::none(),
      "Reads a .safetensors, .npz or .pkl file, or a checkpoint. `dtype` converts its floating tensors.");
  module.def(
      "save_tensors",
      [](const std::filesystem::path& path, nb::handle mapping) {
        ArrayCall call;
        const NamedTensors tensors = call.take_named(mapping);
        without_gil([&] { save_tensors(path, tensors); });
      },
      "path"_a, "tensors"_a,
      "Writes a dict of arrays as .safetensors or .npz. An old file is replaced only by a whole new one.");
}

}  // namespace doppio::python
