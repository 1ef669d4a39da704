#include <cublasLt.h>

#include <array>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/base/lru_cache.h"
#include "doppio/device/cuda/driver.h"
#include "doppio/dnn/cuda/module.h"

namespace doppio::dnn {
namespace {

constexpr uint64_t kMaxWorkspace = 32 * kMiB;
constexpr uint32_t kAlignment = 16;
constexpr int64_t kMaxBatch = 32768;

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory("cuBLASLt is out of GPU memory");
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt: {}", cublasLtGetStatusString(status));
}

/// One per device. Threads may share it.
cublasLtHandle_t handle_for(int device) {
  static std::array<std::once_flag, kMaxGpus> once;
  static std::array<cublasLtHandle_t, kMaxGpus> handles;
  std::call_once(once[device], [&] { check(cublasLtCreate(&handles[device])); });
  return handles[device];
}

cudaDataType data_type(DType dtype) {
  return dtype == DType::Float32 ? CUDA_R_32F : dtype == DType::Float16 ? CUDA_R_16F : CUDA_R_16BF;
}

/// cuBLAS is column-major, so it sees a row-major matrix as its transpose, and computes c' = b' a'.
struct Matrix {
  Matrix(const View& view, int64_t batch) : operation(view.is_contiguous() ? CUBLAS_OP_N : CUBLAS_OP_T) {
    const int64_t rows = view.size(operation == CUBLAS_OP_N ? 2 : 1);
    const int64_t columns = view.size(operation == CUBLAS_OP_N ? 1 : 2);
    const auto count = static_cast<int32_t>(batch);
    const int64_t stride = view.size(0) == 1 ? 0 : rows * columns;
    check(cublasLtMatrixLayoutInit(&layout, data_type(view.dtype()), rows, columns, rows));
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
      : a_(problem.a, problem.c.size(0)), b_(problem.b, problem.c.size(0)), c_(problem.c, problem.c.size(0)) {
    const bool tf32 = problem.precision == Precision::TF32 && problem.c.dtype() == DType::Float32;
    check(cublasLtMatmulDescInit(&operation_, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    set(CUBLASLT_MATMUL_DESC_TRANSA, b_.operation);
    set(CUBLASLT_MATMUL_DESC_TRANSB, a_.operation);
    if (problem.bias) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, problem.bias->raw());
    }
  }

  cublasLtMatmulHeuristicResult_t choose(cublasLtHandle_t handle) {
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
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle, &operation_, &b_.layout, &a_.layout, &c_.layout, &c_.layout,
                                         &preference, 1, &best, &found));
    require(found > 0, "cuBLASLt has no algorithm for this product");
    return best;
  }

  void run(cublasLtHandle_t handle, Stream stream, const Product& problem,
           const cublasLtMatmulHeuristicResult_t& choice) {
    const float one = 1;
    const float zero = 0;
    const Scratch workspace(stream, static_cast<int64_t>(choice.workspaceSize));
    check(cublasLtMatmul(handle, &operation_, &one, problem.b.raw(), &b_.layout, problem.a.raw(), &a_.layout, &zero,
                         problem.c.raw(), &c_.layout, problem.c.raw(), &c_.layout, &choice.algo, workspace.data(),
                         choice.workspaceSize, static_cast<cudaStream_t>(stream.native())));
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, const T& value) {
    check(cublasLtMatmulDescSetAttribute(&operation_, name, static_cast<const void*>(&value), sizeof(T)));
  }

  Matrix a_;
  Matrix b_;
  Matrix c_;
  cublasLtMatmulDescOpaque_t operation_{};
};

}  // namespace

void cublas_matmul(Stream stream, const Product& problem) {
  static auto* const choices = new LruCache<CacheKey, cublasLtMatmulHeuristicResult_t>(kCachedPrimitives);
  const int device = stream.device().index;
  const cuda::DeviceScope scope(device);
  cublasLtHandle_t handle = handle_for(device);
  for (int64_t first = 0, batch = problem.c.size(0); first < batch; first += kMaxBatch) {
    const auto part = [&](const View& view) {
      return view.size(0) == 1 ? view : view.slice(0, first, std::min(kMaxBatch, batch - first));
    };
    const Product piece{part(problem.c), part(problem.a), part(problem.b), problem.bias, problem.precision};
    Multiplication multiplication(piece);
    const auto choice = choices->get(piece.key() << device, [&] {
      return std::make_shared<cublasLtMatmulHeuristicResult_t>(multiplication.choose(handle));
    });
    multiplication.run(handle, stream, piece, *choice);
  }
}

}  // namespace doppio::dnn
