// A database's record of a video: a TensorProtos of the video or its path, the labels, a start frame and an id.
#pragma once

#include "doppio/tensor/tensor.h"

namespace doppio::video {

struct VideoRecord {
  /// The last two are told apart by their dtypes, so that a record may have more than a net asks for.
  explicit VideoRecord(std::string_view serialized);

  /// The bytes of `media`.
  std::string_view contents() const;

  Tensor media;
  std::vector<int32_t> labels;
  std::optional<int32_t> start_frame;
  std::optional<int64_t> id;
};

std::string encode_record(std::string contents, const std::vector<int32_t>& labels, std::optional<int32_t> start_frame,
                          int64_t id);

}  // namespace doppio::video
