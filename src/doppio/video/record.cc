#include "doppio/video/record.h"

#include "doppio/base/check.h"
#include "doppio/formats/tensor_proto.h"

namespace doppio::video {

VideoRecord::VideoRecord(std::string_view serialized) {
  const std::vector<Tensor> fields = formats::parse_tensors(serialized);
  require(fields.size() >= 2 && fields[1].dtype() == DType::Int32,
          "it must hold a video and int32 labels, but holds {}", joined(fields));
  media = fields[0];
  require(media.dtype() == DType::UInt8 || (media.dtype() == DType::String && media.count() == 1),
          "its video must be one string, or bytes, got {}", media);
  labels = fields[1].to_vector<int32_t>();
  for (const Tensor& field : std::span(fields).subspan(2)) {
    if (field.count() == 0) continue;
    if (field.dtype() == DType::Int32 && !start_frame) start_frame = *field.raw<int32_t>();
    if (field.dtype() == DType::Int64 && !id) id = *field.raw<int64_t>();
  }
}

std::string_view VideoRecord::contents() const {
  return media.dtype() == DType::String ? *media.raw<std::string>()
                                        : std::string_view(media.raw<char>(), media.count());
}

std::string encode_record(std::string contents, const std::vector<int32_t>& labels, std::optional<int32_t> start_frame,
                          int64_t id) {
  std::vector<Tensor> fields{Tensor::empty({1}, DType::String), Tensor::of(labels)};
  *fields[0].raw<std::string>() = std::move(contents);
  if (start_frame) fields.push_back(Tensor::of<int32_t>({*start_frame}));
  fields.push_back(Tensor::of<int64_t>({id}));
  return formats::serialize_tensors(fields);
}

}  // namespace doppio::video
