#include "doppio/formats/tensor_proto.h"

#include <cstring>

#include "doppio/base/check.h"
#include "doppio/formats/caffe2.h"
#include "doppio/formats/wire.h"
#include "doppio/kernels/copy.h"

namespace doppio::formats {
namespace {

using Proto = wire::TensorProto;

Proto::DataType number_of(DType dtype) {
  // In the order of DType. Caffe2 has bfloat16 only as a way to store float32.
  static constexpr Proto::DataType kNumbers[kDTypeCount] = {Proto::BOOL,  Proto::INT8,  Proto::INT16,  Proto::INT32,
                                                            Proto::INT64, Proto::UINT8, Proto::UINT16, Proto::FLOAT16,
                                                            Proto::FLOAT, Proto::FLOAT, Proto::DOUBLE, Proto::STRING};
  return kNumbers[static_cast<int>(dtype)];
}

/// The dtype of the integers that stand for a dtype's elements in int32_data.
DType as_integers(DType dtype) { return dtype == DType::Float16 ? DType::UInt16 : dtype; }

void convert_vector(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t count) {
  kernels::copy(Stream(), View(to, to_dtype, {count}), View(const_cast<void*>(from), from_dtype, {count}));
}

}  // namespace

struct StoredChunk::Payload {
  Proto message;
  /// The elements, as `stored`, unless they are strings.
  std::string_view bytes;
  DType stored;

  template <class Repeated>
  void take(const Repeated& values) {
    stored = dtype_of<std::conditional_t<sizeof(values[0]) == 8 && std::is_integral_v<typename Repeated::value_type>,
                                         int64_t, typename Repeated::value_type>>;
    bytes = {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0])};
  }
};

StoredChunk::StoredChunk(std::string_view bytes) : payload_(std::make_unique<Payload>()) {
  const auto [bulk, rest] =
      split_fields(bytes, {Proto::kFloatDataFieldNumber, Proto::kDoubleDataFieldNumber}, "tensor");
  Proto& message = payload_->message = parse_binary<Proto>(rest, "tensor");
  // A writer may also give the numbers in several runs, or one by one.
  const bool one_run = bulk.size() == 1 && message.float_data().empty() && message.double_data().empty();
  if (!bulk.empty() && !one_run) message = parse_binary<Proto>(bytes, "tensor");
  dtype = dtype_from_number(message.data_type());
  shape = Dims(std::vector<int64_t>(message.dims().begin(), message.dims().end()));
  device = device_type_from(message.device_detail().device_type()) == DeviceType::CUDA
               ? Device::cuda(message.device_detail().device_id())
               : Device::cpu();

  payload_->stored = dtype;
  if (message.data_format() != Proto::FMT_PROTOBUF) {
    require(message.data_format() == Proto::FMT_BFLOAT16 && dtype == DType::Float32, "data format {} is unknown for {}",
            message.data_format(), dtype);
    payload_->stored = DType::BFloat16;
    payload_->bytes = message.raw_data();
  } else if (one_run) {
    payload_->stored = bulk[0].number == Proto::kFloatDataFieldNumber ? DType::Float32 : DType::Float64;
    require(payload_->stored == dtype, "a tensor of {} holds {}", dtype, payload_->stored);
    payload_->bytes = bulk[0].bytes;
  } else if (message.has_byte_data() && item_size(dtype) <= 2) {
    payload_->bytes = message.byte_data();
  } else if (dtype == DType::Float32) {
    payload_->take(message.float_data());
  } else if (dtype == DType::Float64) {
    payload_->take(message.double_data());
  } else if (dtype == DType::Int64) {
    payload_->take(message.int64_data());
  } else if (dtype != DType::String) {
    payload_->take(message.int32_data());
  }
  const int64_t width = item_size(payload_->stored);
  require(std::ssize(payload_->bytes) % width == 0, "a tensor ends within an element");
  const int64_t held = dtype == DType::String ? message.string_data_size() : std::ssize(payload_->bytes) / width;
  // Records of examples often leave the shape out.
  if (shape.empty() && held != 1 && !message.has_segment()) shape = {held};
  const int64_t count = checked_count(shape);
  begin = message.has_segment() ? message.segment().begin() : 0;
  end = message.has_segment() ? message.segment().end() : count;
  require(begin >= 0 && begin <= end && end <= count, "elements {} to {} are not in {}{}", begin, end, dtype, shape);
  require(held == end - begin, "a tensor of {}{} should hold {} elements here, but holds {}", dtype, shape, end - begin,
          held);
}

StoredChunk::~StoredChunk() = default;

void StoredChunk::read_into(std::byte* elements) const {
  const auto& [message, bytes, stored] = *payload_;
  if (begin == end) return;
  if (dtype == DType::String) {
    std::ranges::copy(message.string_data(), reinterpret_cast<std::string*>(elements));
  } else if (stored == dtype && dtype != DType::Bool) {
    std::memcpy(elements, bytes.data(), bytes.size());
  } else {
    convert_vector(elements, as_integers(dtype), bytes.data(), stored == DType::Bool ? DType::UInt8 : stored,
                   end - begin);
  }
}

void Serialized::nest(const std::string& before, int number) { head = before + field_header(number, size()) + head; }

Serialized serialize_chunk(const Tensor& whole, const View& elements, int64_t begin, bool floats_as_bfloat16) {
  const DType dtype = whole.dtype();
  const int64_t count = elements.count();
  Proto message;
  message.mutable_dims()->Add(whole.shape().begin(), whole.shape().end());
  message.set_data_type(number_of(dtype));
  if (count != whole.count()) {
    message.mutable_segment()->set_begin(begin);
    message.mutable_segment()->set_end(begin + count);
  }
  if (whole.device().is_gpu()) {
    message.mutable_device_detail()->set_device_type(wire::PROTO_CUDA);
    message.mutable_device_detail()->set_device_id(whole.device().index);
  }
  if (dtype == DType::BFloat16 || (dtype == DType::Float32 && floats_as_bfloat16)) {
    message.set_data_format(Proto::FMT_BFLOAT16);
    message.mutable_raw_data()->resize(count * item_size(DType::BFloat16));
    convert_vector(message.mutable_raw_data()->data(), DType::BFloat16, elements.raw(), dtype, count);
  } else if (dtype == DType::Float32 || dtype == DType::Float64) {
    Serialized packed{{}, {elements.raw<char>(), static_cast<size_t>(elements.bytes())}};
    packed.nest(message.SerializeAsString(),
                dtype == DType::Float32 ? Proto::kFloatDataFieldNumber : Proto::kDoubleDataFieldNumber);
    return packed;
  } else if (dtype == DType::String) {
    message.mutable_string_data()->Add(elements.raw<std::string>(), elements.raw<std::string>() + count);
  } else if (dtype == DType::Int64) {
    message.mutable_int64_data()->Add(elements.raw<int64_t>(), elements.raw<int64_t>() + count);
  } else {
    message.mutable_int32_data()->Resize(static_cast<int>(count), 0);
    convert_vector(message.mutable_int32_data()->mutable_data(), DType::Int32, elements.raw(), as_integers(dtype),
                   count);
  }
  require(message.ByteSizeLong() <= INT_MAX, "a chunk is above protobuf's limit of 2 GiB");
  return {message.SerializeAsString()};
}

std::vector<Tensor> parse_tensors(std::string_view bytes) {
  std::vector<Tensor> tensors;
  for (const Field& field : split_fields(bytes, {wire::TensorProtos::kProtosFieldNumber}, "list of tensors").first) {
    const StoredChunk chunk(field.bytes);
    require(chunk.end - chunk.begin == chunk.shape.product(), "it holds only part of a tensor");
    chunk.read_into(tensors.emplace_back(Tensor::empty(chunk.shape, chunk.dtype)).raw());
  }
  return tensors;
}

std::string serialize_tensors(std::span<const Tensor> tensors) {
  std::string bytes;
  for (const Tensor& tensor : tensors) {
    const Tensor elements = tensor.clone_to(Device::cpu()).reshape({tensor.count()});
    Serialized field = serialize_chunk(tensor, elements, 0);
    field.nest("", wire::TensorProtos::kProtosFieldNumber);
    bytes.append(field.head).append(field.tail);
  }
  return bytes;
}

}  // namespace doppio::formats
