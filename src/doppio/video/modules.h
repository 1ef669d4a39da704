// FFmpeg and OpenCV sit in libraries of their own, so that doppio loads without them.
#pragma once

#include <variant>
#include <vector>

#include "doppio/base/function_ref.h"
#include "doppio/formats/file.h"
#include "doppio/video/picture.h"

namespace doppio::video {

/// An encoded video or image.
using Media = std::variant<std::string_view, const formats::InputFile*>;

/// Frames are numbered in the order in which decoding the whole video would give them.
struct FrameRequest {
  /// From the number of frames to those that are wanted, ascending and distinct. If the number proves wrong, it is
  /// called again, and all starts anew.
  FunctionRef<std::vector<int64_t>(int64_t count)> choose;
  FunctionRef<void(int64_t frame, const Picture&)> use;
};

struct DecoderModule {
  void (*decode)(const Media&, const FrameRequest&);
};

enum class FlowMethod : uint8_t { Farneback = 0, DualTVL1 = 3 };

struct FlowModule {
  /// Writes (x, y) for each pixel of a grey image.
  void (*flow)(FlowMethod, Size, const uint8_t* from, const uint8_t* to, float* pairs);
};

const DecoderModule& decoder_module();
const FlowModule& flow_module();

}  // namespace doppio::video
