// Serves the strokes net from eight threads, which share one model. Its argument is the folder that holds the nets.
#include <algorithm>
#include <filesystem>
#include <future>
#include <iostream>

#include "doppio/doppio.h"

namespace {

constexpr int kThreads = 8;
constexpr int kRequests = 200;

// In the order of the net's classes: across, down, rising, falling.
const std::vector<std::vector<float>> kPictures = {
    {0, 0, 0, 1, 1, 1, 0, 0, 0}, {0, 1, 0, 0, 1, 0, 0, 1, 0}, {0, 0, 1, 0, 1, 0, 1, 0, 0}, {1, 0, 0, 0, 1, 0, 0, 0, 1}};

int count_right_answers(const doppio::Model& model, int thread) {
  int right = 0;
  for (int request = 0; request < kRequests; ++request) {
    const int direction = (thread + request) % std::ssize(kPictures);
    const auto picture = doppio::Tensor::of(kPictures[direction], {1, 1, 3, 3});
    const auto probabilities = model.run({{"picture", picture}})[0].second.to_vector<float>();
    right += std::ranges::max_element(probabilities) - probabilities.begin() == direction;
  }
  return right;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc > 1 ? argv[1] : ".";
  const doppio::Device device = doppio::has_gpu() ? doppio::Device::cuda() : doppio::Device::cpu();
  const doppio::Model model = doppio::load(folder / "predict_net.pbtxt", folder / "init_net.pbtxt", {.device = device});

  std::vector<std::future<int>> threads;
  for (int thread = 0; thread < kThreads; ++thread)
    threads.push_back(std::async(std::launch::async, count_right_answers, std::cref(model), thread));
  int right = 0;
  for (auto& thread : threads) right += thread.get();
  std::cout << right << " of " << kThreads * kRequests << " answers are right\n";
  return right == kThreads * kRequests ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
