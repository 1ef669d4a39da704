// Python's pickles, as data. Nothing that they name is looked up or called.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

namespace doppio::formats {

struct Pickled {
  enum Kind : uint8_t {
    Other,
    Integer,
    Bytes,   ///< also Python 2's strings
    Text,    ///< in UTF-8
    Global,  ///< `bytes` is module.name
    List,    ///< or a tuple or a set
    Dict,    ///< `items` are keys and values in turn
    Call,    ///< `bytes` names the callable. `items` were set on the result, as on a dict
  };

  Kind kind = Other;
  int64_t number = 0;
  std::string_view bytes;
  std::vector<const Pickled*> items;
  const Pickled* arguments = nullptr;
  const Pickled* state = nullptr;

  /// These fail unless it is of that kind, and has that item.
  const Pickled& as(Kind wanted) const;
  const Pickled& operator[](size_t index) const;
};

/// The objects of a pickle of any protocol. They may form cycles, and the contents must outlive them.
class Pickle {
 public:
  explicit Pickle(std::string_view contents);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Pickled& root() const { return *root_; }
  /// Each module.name that it refers to.
  const std::vector<std::string_view>& globals() const { return globals_; }

 private:
  class Machine;

  std::deque<Pickled> objects_;
  std::deque<std::string> decoded_;
  std::vector<std::string_view> globals_;
  const Pickled* root_;
};

}  // namespace doppio::formats
