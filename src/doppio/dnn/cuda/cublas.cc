#include <cublasLt.h>

#include <array>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/base/lru_cache.h"
#include "doppio/device/cuda/driver.h"
#include "doppio/dnn/cuda/module.h"
#include "doppio/dnn/operands.h"

namespace doppio::dnn {
namespace {

constexpr uint64_t kMaxWorkspace = 32 * kMiB;
constexpr uint32_t kAlignment = 16;
constexpr int64_t kMaxBatch = 32768;

using Algorithm = cublasLtMatmulHeuristicResult_t;

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory("cuBLASLt is out of GPU memory");
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt: {}", cublasLtGetStatusString(status));
}

/// One per device. Threads may share it.
cublasLtHandle_t handle_for(Stream stream) {
  static std::array<std::once_flag, kMaxGpus> once;
  static std::array<cublasLtHandle_t, kMaxGpus> handles;
  const int device = stream.device().index;
  std::call_once(once[device], [&] { check(cublasLtCreate(&handles[device])); });
  return handles[device];
}

cudaDataType data_type(DType dtype) {
  return dtype == DType::Float32 ? CUDA_R_32F : dtype == DType::Float16 ? CUDA_R_16F : CUDA_R_16BF;
}

/// cuBLAS is column-major, so it sees a row-major matrix as its transpose, and computes c' = b' a'.
struct Matrix {
  Matrix(const View& view, int64_t batch) : operation(view.strides()[2] == 1 ? CUBLAS_OP_N : CUBLAS_OP_T) {
    const int inner = operation == CUBLAS_OP_N ? 2 : 1;
    const int64_t rows = view.size(inner);
    const int64_t columns = view.size(3 - inner);
    const int64_t pitch = std::max(view.strides()[3 - inner], rows);
    const auto count = static_cast<int32_t>(batch);
    const int64_t stride = view.size(0) == 1 ? 0 : view.strides()[0];
    check(cublasLtMatrixLayoutInit(&layout, data_type(view.dtype()), rows, columns, pitch));
    check(cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof(count)));
    check(cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride,
                                           sizeof(stride)));
  }

  cublasOperation_t operation;
  cublasLtMatrixLayoutOpaque_t layout{};
};

class Multiplication {
 public:
  explicit Multiplication(const Product& problem)
      : problem_(problem),
        a_(problem.a, problem.c.size(0)),
        b_(problem.b, problem.c.size(0)),
        c_(problem.c, problem.c.size(0)),
        addend_(problem.epilogue.residual.value_or(problem.c), problem.c.size(0)) {
    const bool tf32 = problem.precision != Precision::FP32 && problem.c.dtype() == DType::Float32;
    check(cublasLtMatmulDescInit(&operation_, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    set(CUBLASLT_MATMUL_DESC_TRANSA, b_.operation);
    set(CUBLASLT_MATMUL_DESC_TRANSB, a_.operation);
    const auto& [bias, residual, relu] = problem.epilogue;
    if (bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias->raw());
    if (bias || relu) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, !relu  ? CUBLASLT_EPILOGUE_BIAS
                                         : bias ? CUBLASLT_EPILOGUE_RELU_BIAS
                                                : CUBLASLT_EPILOGUE_RELU);
    }
  }

  /// The most promising first.
  std::vector<Algorithm> algorithms(Stream stream, int most) {
    cublasLtMatmulPreferenceOpaque_t preference{};
    check(cublasLtMatmulPreferenceInit(&preference));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
      check(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof(value)));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspace);
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(operand, kAlignment);
    }
    std::vector<Algorithm> best(most);
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_for(stream), &operation_, &b_.layout, &a_.layout, &addend_.layout,
                                       &c_.layout, &preference, most, best.data(), &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status);
    best.resize(found);
    return best;
  }

  void run(Stream stream, const Algorithm& algorithm) {
    const float one = 1;
    const float addend_weight = problem_.epilogue.residual ? 1 : 0;
    const Scratch workspace(stream, static_cast<int64_t>(algorithm.workspaceSize));
    check(cublasLtMatmul(handle_for(stream), &operation_, &one, problem_.b.raw(), &b_.layout, problem_.a.raw(),
                         &a_.layout, &addend_weight, problem_.epilogue.residual.value_or(problem_.c).raw(),
                         &addend_.layout, problem_.c.raw(), &c_.layout, &algorithm.algo, workspace.data(),
                         algorithm.workspaceSize, static_cast<cudaStream_t>(stream.native())));
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, const T& value) {
    check(cublasLtMatmulDescSetAttribute(&operation_, name, static_cast<const void*>(&value), sizeof(T)));
  }

  const Product& problem_;
  Matrix a_;
  Matrix b_;
  Matrix c_;
  Matrix addend_;
  cublasLtMatmulDescOpaque_t operation_{};
};

/// Calls `library` with a pointwise convolution as a product.
void as_product(Stream stream, const Convolution& whole, FunctionRef<void(const Product&)> library) {
  convolve_through(stream, whole, {.whole_epilogue = true, .gaps = true}, [&](const Convolution& problem) {
    const auto matrix = [](const View& image) {
      const Pixels pixels = *Pixels::of(image);
      return View(pixels.data, image.dtype(), Dims::filled(1, 1) + Dims{pixels.count, pixels.channels},
                  Dims::filled(1, 0) + Dims{pixels.pitch, 1});
    };
    const View weights(problem.weights.raw(), problem.weights.dtype(), Dims{1} + problem.filter_shape.first(2));
    if (problem.pass == Pass::FilterGradient)
      return library({weights, matrix(problem.y).permute({0, 2, 1}), matrix(problem.x), {}, problem.precision});
    Product product{matrix(problem.y), matrix(problem.x), weights.permute({0, 2, 1}), problem.epilogue,
                    problem.precision};
    if (auto& residual = product.epilogue.residual) residual = matrix(*residual);
    library(product);
  });
}

}  // namespace

void cublas_matmul(Stream stream, const Product& problem) {
  static auto* const choices = new LruCache<CacheKey, Algorithm>(kCachedPrimitives);
  const cuda::DeviceScope scope(stream.device().index);
  for (int64_t first = 0, batch = problem.c.size(0); first < batch; first += kMaxBatch) {
    const auto part = [&](const View& view) {
      return view.size(0) == 1 ? view : view.slice(0, first, std::min(kMaxBatch, batch - first));
    };
    const Product piece{part(problem.c), part(problem.a), part(problem.b), problem.epilogue, problem.precision};
    Multiplication multiplication(piece);
    const auto choice = choices->get(piece.key() << stream.device().index, [&] {
      const std::vector<Algorithm> found = multiplication.algorithms(stream, 1);
      require(!found.empty(), "cuBLASLt has no algorithm for this product");
      return std::make_shared<Algorithm>(found[0]);
    });
    multiplication.run(stream, *choice);
  }
}

void offer_cublas(Stream stream, const Convolution& problem, Offer offer) {
  constexpr int kAlgorithms = 6;
  if (problem.planar || !problem.is_pointwise() || problem.pass == Pass::InputGradient) return;
  std::vector<Algorithm> algorithms;
  as_product(stream, problem,
             [&](const Product& product) { algorithms = Multiplication(product).algorithms(stream, kAlgorithms); });
  for (size_t rank = 0; rank < algorithms.size(); ++rank) {
    const auto method = [algorithm = algorithms[rank]](Stream on, const Convolution& given) {
      as_product(on, given, [&](const Product& product) { Multiplication(product).run(on, algorithm); });
    };
    if (!offer(std::to_string(rank), method)) return;
  }
}

int64_t cublas_version() { return static_cast<int64_t>(cublasLtGetVersion()); }

}  // namespace doppio::dnn
