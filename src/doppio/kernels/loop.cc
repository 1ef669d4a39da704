#include "doppio/kernels/loop.h"

#include <cstdlib>

#include "doppio/base/integers.h"

namespace doppio::kernels {

Loop::Loop(std::initializer_list<const View*> views) {
  const Dims& shape = (*views.begin())->shape();
  if (std::ranges::all_of(views, [&](const View* view) { return view->shape() == shape && view->is_contiguous(); })) {
    for (const View* view : views) {
      data[operands] = view->raw();
      dims[0].strides[operands] = widths[operands] = item_size(view->dtype());
      ++operands;
    }
    dims[0].size = shape.product();
    rank = 1;
    return;
  }
  for (const View* view : views) {
    data[operands] = view->raw();
    widths[operands] = item_size(view->dtype());
    if (view->rank() > shape.size()) view->expand(shape);  // fails, with the reason
    for (int i = 0; i < shape.size(); ++i) {
      const int axis = view->rank() - 1 - i;
      const bool matches = axis >= 0 && view->shape()[axis] == shape[shape.size() - 1 - i];
      if (axis >= 0 && !matches && view->shape()[axis] != 1) view->expand(shape);
      dims[i].strides[operands] = matches ? view->strides()[axis] * widths[operands] : 0;
    }
    ++operands;
  }

  for (int i = 0; i < shape.size(); ++i) {
    Dimension dim = dims[i];
    dim.size = shape[shape.size() - 1 - i];
    if (dim.size == 1) continue;
    if (dim.strides[0] < 0 && dim.size > 0) {
      for (int k = 0; k < operands; ++k) {
        data[k] += (dim.size - 1) * dim.strides[k];
        dim.strides[k] = -dim.strides[k];
      }
    }
    int place = rank++;
    for (; place > 0 && dims[place - 1].strides[0] > dim.strides[0]; --place) dims[place] = dims[place - 1];
    dims[place] = dim;
  }

  int merged = 0;
  for (int i = 1; i < rank; ++i) {
    bool continues = true;
    for (int k = 0; k < operands; ++k) continues &= dims[i].strides[k] == dims[merged].strides[k] * dims[merged].size;
    if (continues) {
      dims[merged].size *= dims[i].size;
    } else {
      dims[++merged] = dims[i];
    }
  }
  if (rank == 0) {
    dims[0].size = 1;
    std::copy_n(widths, operands, dims[0].strides);
  }
  rank = merged + 1;
}

int64_t Loop::count() const {
  int64_t count = 1;
  for (int i = 0; i < rank; ++i) count *= dims[i].size;
  return count;
}

int Loop::fastest_dimension(int operand) const {
  const auto distance = [&](int i) {
    return dims[i].strides[operand] == 0 ? INT64_MAX : std::abs(dims[i].strides[operand]);
  };
  int fastest = 0;
  for (int i = 1; i < rank; ++i) {
    if (distance(i) < distance(fastest)) fastest = i;
  }
  return fastest;
}

std::optional<int> Loop::repeating_dimension(int operand) const {
  for (int i = 1; i < rank; ++i) {
    if (dims[i].strides[operand] == 0) return i;
  }
  return std::nullopt;
}

int64_t Loop::alignment(int operand, int64_t limit) const {
  int64_t bits = limit | address_of(data[operand]);
  for (int i = 1; i < rank; ++i) bits |= dims[i].strides[operand];
  return bits & -bits;
}

Loop Loop::part(int dimension, int64_t start, int64_t count) const {
  Loop result = *this;
  result.dims[dimension].size = count;
  for (int k = 0; k < operands; ++k) result.data[k] += start * dims[dimension].strides[k];
  return result;
}

void Loop::split(int64_t limit, FunctionRef<void(const Loop&)> body) const {
  const int64_t total = count();
  if (total <= limit) return body(*this);
  int outer = rank - 1;
  while (dims[outer].size == 1) --outer;
  const int64_t size = dims[outer].size;
  const int64_t step = std::max<int64_t>(limit / (total / size), 1);
  for (int64_t start = 0; start < size; start += step)
    part(outer, start, std::min(step, size - start)).split(limit, body);
}

void Loop::widen_elements(int64_t limit) {
  int64_t bits = limit | dims[0].size * widths[0];
  for (int k = 0; k < operands; ++k) bits |= is_dense(k) ? alignment(k, limit) : widths[k];
  const int64_t width = bits & -bits;
  if (width <= widths[0]) return;

  dims[0].size /= width / widths[0];
  std::fill_n(widths, operands, width);
  std::fill_n(dims[0].strides, operands, width);
  if (dims[0].size == 1 && rank > 1) std::rotate(dims, dims + 1, dims + rank--);
}

}  // namespace doppio::kernels
