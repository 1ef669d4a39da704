#include <cmath>

#include "doppio/base/check.h"
#include "doppio/tensor/copy.h"

namespace doppio {

int64_t Tensor::rows_for(const char* action) const {
  require(defined() && rank() >= 1 && is_contiguous(),
          "{} needs a contiguous tensor with at least one axis, got {} with strides {}", action, *this, strides());
  return shape()[0];
}

/// The bytes after its end are free if nothing else shares the storage, or if no tensor has ever shown them.
int64_t Tensor::room_bytes() const {
  const Storage& held = storage();
  if (held.is_foreign()) return bytes();
  const int64_t start = raw() - held.data();
  return is_sole_owner() || held.claimed == start + bytes() ? held.bytes() - start : bytes();
}

int64_t Tensor::capacity() const {
  const int64_t rows = rows_for("capacity");
  const int64_t row_bytes = shape().from(1).product() * item_size(dtype());
  return row_bytes == 0 ? rows : room_bytes() / row_bytes;
}

/// Takes `shape`, in memory that has room for `capacity_count` elements if it has to move.
void Tensor::grow(const Dims& shape, int64_t capacity_count) {
  const int64_t new_bytes = checked_count(shape) * item_size(dtype());
  const int64_t start = raw() - storage_->data();
  bool in_place = new_bytes <= bytes();
  if (!in_place && new_bytes <= room_bytes()) {
    int64_t end = is_sole_owner() ? storage_->claimed.load() : start + bytes();
    in_place = storage_->claimed.compare_exchange_strong(end, start + new_bytes);
  }
  if (in_place) {
    View::operator=(View(raw(), dtype(), shape));
    return;
  }
  const Tensor moved = empty({capacity_count}, dtype(), device(), storage_->successor_memory());
  copy(moved.slice(0, 0, count()), reshape({count()}), CopyMode::NonBlocking);
  moved.storage_->claimed = new_bytes;
  *this = Tensor(View(moved.raw(), dtype(), shape), moved.storage_);
}

void Tensor::extend(int64_t rows, double growth_pct) {
  require(rows >= 0, "cannot extend by {} rows", rows);
  extend_to(checked_add(rows_for("extend"), rows), growth_pct);
}

void Tensor::extend_to(int64_t rows, double growth_pct) {
  constexpr double kMostRows = 0x1p56;
  const int64_t before = rows_for("extend");
  require(rows >= before, "cannot extend {} to {} rows; use shrink_to", *this, rows);
  require(growth_pct >= 0 && std::isfinite(growth_pct), "growth_pct must be finite and at least 0, got {}", growth_pct);
  const double grown = std::min(std::ceil(static_cast<double>(before) * (100 + growth_pct) / 100), kMostRows);
  const int64_t capacity_rows = std::max(rows, static_cast<int64_t>(grown));
  grow(shape().with(0, rows), checked_count(shape().with(0, capacity_rows)));
}

void Tensor::reserve(int64_t rows) {
  require(rows >= 0, "cannot reserve {} rows", rows);
  if (rows <= capacity()) return;
  const Dims before = shape();
  grow(before.with(0, rows), checked_count(before.with(0, rows)));
  View::operator=(View(raw(), dtype(), before));
  storage_->claimed = raw() - storage_->data() + bytes();
}

void Tensor::shrink_to(int64_t rows) {
  require(rows >= 0 && rows <= rows_for("shrink_to"), "cannot shrink {} to {} rows", *this, rows);
  grow(shape().with(0, rows), 0);
}

void Tensor::resize(const Dims& shape) {
  require(defined() && is_contiguous(), "resize needs a contiguous tensor, got {} with strides {}", *this, strides());
  grow(shape, checked_count(shape));
}

}  // namespace doppio
