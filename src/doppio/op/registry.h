#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "doppio/base/fork_safe_mutex.h"
#include "doppio/op/operator.h"

namespace doppio {

/// Operator types by name. Any thread may add to it.
class Registry {
 public:
  struct Entry {
    std::string doc;
    std::function<std::unique_ptr<Operator>(const OperatorDef*)> make;
    /// Whether a later entry of the same name takes its place, as when a notebook runs a cell again.
    bool replaceable = false;
    /// Whether only graph passes make it, so that it is neither listed nor accepted in a net.
    bool internal = false;
  };

  template <class Op>
  void add(std::string name) {
    add(std::move(name), {Op::doc, make_of<Op>});
  }
  template <class Op>
  void add_internal(std::string name) {
    add(std::move(name), {.doc = Op::doc, .make = make_of<Op>, .internal = true});
  }
  void add(std::string name, Entry entry);
  /// Operators added from now on are the user's: they run on the host unless they declare `any_device`.
  void end_built_ins() { built_ins_done_ = true; }

  bool has(std::string_view name) const;
  std::vector<std::string> names() const;
  std::string doc(std::string_view name) const { return at(name)->entry.doc; }

  /// The definition must outlive the operator.
  std::unique_ptr<Operator> make(const OperatorDef& definition) const { return make(definition.type, &definition); }
  /// An operator with default attributes, whose schema has the documentation.
  std::unique_ptr<Operator> sample(std::string_view name) const { return make(name, nullptr); }

 private:
  struct Record {
    Entry entry;
    bool built_in;
  };

  template <class Op>
  static std::unique_ptr<Operator> make_of(const OperatorDef* definition) {
    return std::make_unique<detail::OperatorOf<Op>>(definition);
  }
  std::shared_ptr<const Record> find(std::string_view name) const;
  std::shared_ptr<const Record> at(std::string_view name) const;
  std::unique_ptr<Operator> make(std::string_view name, const OperatorDef* definition) const;

  mutable ForkSafeMutex mutex_;
  std::map<std::string, std::shared_ptr<const Record>, std::less<>> records_;
  bool built_ins_done_ = false;
};

}  // namespace doppio
