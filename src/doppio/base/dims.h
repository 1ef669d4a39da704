#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace doppio {

inline constexpr int kMaxRank = 12;

/// Views inside an operator may split axes, so they get some room beyond kMaxRank.
inline constexpr int kMaxDims = kMaxRank + 2;

[[noreturn]] void fail_rank(size_t rank);

/// Sizes, strides or axes, stored in place.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const int64_t> values) { append(values); }

  static Dims filled(int count, int64_t value);
  /// 0, 1, ..., count - 1.
  static Dims iota(int count);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](int64_t i) { return values_[inside(i)]; }
  int64_t operator[](int64_t i) const { return values_[inside(i)]; }
  int64_t back() const { return values_[inside(size_ - 1)]; }
  int64_t* begin() { return values_; }
  int64_t* end() { return values_ + size_; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }

  void push_back(int64_t value) {
    if (size_ == kMaxDims) fail_rank(kMaxDims + 1);
    values_[size_++] = value;
  }
  void append(std::span<const int64_t> values) {
    if (size_ + values.size() > kMaxDims) fail_rank(size_ + values.size());
    for (const int64_t value : values) values_[size_++] = value;
  }
  void insert(int position, int64_t value);
  void erase(int position);

  Dims first(int count) const { return Dims(std::span(begin(), count)); }
  Dims from(int position) const { return Dims(std::span(begin() + position, end())); }
  Dims with(int position, int64_t value) const {
    Dims result = *this;
    result[position] = value;
    return result;
  }

  int64_t product() const {
    uint64_t result = 1;
    for (const int64_t value : *this) result *= value;
    return static_cast<int64_t>(result);
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    bool same = a.size_ == b.size_;
    for (int i = 0; same && i < a.size_; ++i) same = a[i] == b[i];
    return same;
  }
  friend Dims operator+(Dims a, const Dims& b) {
    a.append(b);
    return a;
  }

 private:
  /// AddressSanitizer cannot see an index that passes the size but stays in the array.
  int64_t inside(int64_t i) const {
    assert(i >= 0 && i < size_);
    return i;
  }

  int64_t values_[kMaxDims];
  int size_ = 0;
};

std::string to_string(const Dims& dims);

/// The number of elements of a shape. Refuses negative sizes, too many axes and overflow.
int64_t checked_count(const Dims& shape);

/// Turns an axis that may count from the end into 0 <= axis < rank.
int wrap_axis(int64_t axis, int rank);

/// The shape to which both broadcast, by NumPy's rule.
Dims broadcast_shapes(const Dims& a, const Dims& b);

/// Row-major strides.
Dims dense_strides(const Dims& shape);

/// Strides without gaps that lay the axes out in `order`, outermost first.
Dims dense_strides(const Dims& shape, const Dims& order);

}  // namespace doppio
