#include "doppio/device/cuda/graph.h"

#include <cuda_runtime_api.h>

#include <algorithm>

#include "doppio/device/cuda/driver.h"

namespace doppio::cuda {
namespace {

using Nodes = std::vector<cudaGraphNode_t>;

class Graph final : public GpuGraph {
 public:
  Graph(int device, cudaGraph_t graph) : device_(device) { check(cudaGraphInstantiate(&executable_, graph)); }
  ~Graph() override {
    if (!gpu_lost_to_fork()) cudaGraphExecDestroy(executable_);
  }
  void launch(NativeStream stream) const override {
    const DeviceScope scope(device_);
    check(cudaGraphLaunch(executable_, static_cast<cudaStream_t>(stream)));
  }

 private:
  int device_;
  cudaGraphExec_t executable_ = nullptr;
};

/// Makes the next captured work follow exactly these nodes, which is how one stream captures parallel branches.
void follow(cudaStream_t stream, Nodes nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  check(cudaStreamUpdateCaptureDependencies(stream, nodes.data(), nullptr, nodes.size(),
                                            cudaStreamSetCaptureDependencies));
}

Nodes last_nodes(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count));
  return {nodes, nodes + count};
}

void queue_parts(cudaStream_t stream, std::span<const std::vector<size_t>> order, FunctionRef<void(size_t)> queue) {
  std::vector<Nodes> ends;
  Nodes all;
  for (const std::vector<size_t>& earlier : order) {
    Nodes before;
    for (const size_t part : earlier) before.insert(before.end(), ends[part].begin(), ends[part].end());
    follow(stream, std::move(before));
    queue(ends.size());
    ends.push_back(last_nodes(stream));
    all.append_range(ends.back());
  }
  follow(stream, std::move(all));  // a capture may not end with branches that are not joined
}

}  // namespace

std::unique_ptr<GpuGraph> capture(int device, NativeStream native, std::span<const std::vector<size_t>> order,
                                  FunctionRef<void(size_t)> queue) {
  const DeviceScope scope(device);
  auto* const stream = static_cast<cudaStream_t>(native);
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  std::exception_ptr failure;
  try {
    queue_parts(stream, order, queue);
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &graph);
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owned(graph, cudaGraphDestroy);
  check(status);
  if (failure) std::rethrow_exception(failure);
  return std::make_unique<Graph>(device, graph);
}

}  // namespace doppio::cuda
