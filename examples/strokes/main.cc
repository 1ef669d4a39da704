// Runs the strokes net from C++. Its argument is the folder that holds the two nets.
#include <filesystem>
#include <iostream>

#include "doppio/doppio.h"

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc > 1 ? argv[1] : ".";
  const doppio::Device device = doppio::has_gpu() ? doppio::Device::cuda() : doppio::Device::cpu();
  const doppio::Model model = doppio::load(folder / "predict_net.pbtxt", folder / "init_net.pbtxt", {.device = device});

  const auto picture = doppio::Tensor::of<float>({0, 0, 1, 0, 1, 0, 1, 0, 0}, {1, 1, 3, 3});
  const auto probabilities = model.run({{"picture", picture}})[0].second.to_vector<float>();
  std::cout << "rising: " << probabilities[2] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
