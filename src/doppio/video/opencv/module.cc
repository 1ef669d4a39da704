#include <opencv2/optflow.hpp>
#include <opencv2/video/tracking.hpp>

#include <numbers>

#include "doppio/video/modules.h"

namespace doppio::video {
namespace {

void flow(FlowMethod method, Size size, const uint8_t* from, const uint8_t* to, float* pairs) {
  const cv::Size extent(static_cast<int>(size.width), static_cast<int>(size.height));
  const cv::Mat first(extent, CV_8UC1, const_cast<uint8_t*>(from));
  const cv::Mat second(extent, CV_8UC1, const_cast<uint8_t*>(to));
  cv::Mat result;
  if (method == FlowMethod::DualTVL1) {
    cv::optflow::DualTVL1OpticalFlow::create()->calc(first, second, result);
  } else {
    cv::calcOpticalFlowFarneback(first, second, result, /*pyr_scale=*/std::numbers::sqrt2 / 2, /*levels=*/5,
                                 /*winsize=*/10,
                                 /*iterations=*/2, /*poly_n=*/7, /*poly_sigma=*/1.5, cv::OPTFLOW_FARNEBACK_GAUSSIAN);
  }
  result.copyTo(cv::Mat(extent, CV_32FC2, pairs));
}

}  // namespace
}  // namespace doppio::video

extern "C" const doppio::video::FlowModule doppio_module{doppio::video::flow};
