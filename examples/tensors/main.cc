// Turns an interleaved uint8 picture into float32 planes, with no protobuf or DNN library in the process.
#include <iostream>

#include "doppio/tensor/copy.h"

int main() try {
  const doppio::Device device = doppio::has_gpu() ? doppio::Device::cuda() : doppio::Device::cpu();
  const auto pixels = doppio::Tensor::of<uint8_t>({1, 2, 3, 4, 5, 6}, {1, 2, 3});
  const auto planes = doppio::Tensor::empty({3, 1, 2}, doppio::dtype_of<float>, device);
  doppio::copy(planes, pixels.permute({2, 0, 1}));

  const auto values = planes.to_vector<float>();
  for (const float value : values) std::cout << value << ' ';
  std::cout << '\n';
  return values == std::vector<float>{1, 4, 2, 5, 3, 6} ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
