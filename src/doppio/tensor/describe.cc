#include "doppio/tensor/describe.h"

#include "doppio/base/check.h"

namespace doppio {

std::string first_elements(const Tensor& tensor, int64_t limit) {
  const Tensor first = tensor.reshape({-1}).slice(0, 0, std::min(limit, tensor.count()));
  const std::string_view more = first.count() < tensor.count() ? ", ..." : "";
  if (tensor.dtype() == DType::String) return text("{}{}", joined(first.to_vector<std::string>()), more);
  if (!is_floating(tensor.dtype())) return text("{}{}", joined(first.to_vector<int64_t>()), more);
  std::vector<std::string> numbers;
  for (const double value : first.to_vector<double>()) numbers.push_back(text("{:g}", value));
  return text("{}{}", joined(numbers), more);
}

}  // namespace doppio
