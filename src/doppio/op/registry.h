#pragma once

#include <map>
#include <memory>
#include <string>

#include "doppio/op/operator.h"

namespace doppio {

/// Operator types by name.
class Registry {
 public:
  struct Entry {
    std::string_view doc;
    /// The definition must outlive the operator. Null gives one whose schema is for reading.
    std::unique_ptr<Operator> (*make)(const OperatorDef*);
  };

  template <class Op>
  void add(std::string name) {
    add(std::move(name), {Op::doc, [](const OperatorDef* definition) -> std::unique_ptr<Operator> {
                            return std::make_unique<detail::OperatorOf<Op>>(definition);
                          }});
  }
  void add(std::string name, Entry entry);

  bool has(std::string_view name) const { return entries_.contains(name); }
  const Entry& at(std::string_view name) const;
  const std::map<std::string, Entry, std::less<>>& entries() const { return entries_; }

 private:
  std::map<std::string, Entry, std::less<>> entries_;
};

/// An operator's signature, as in "Conv(X, filter, [bias]) -> Y".
std::string signature_of(std::string_view name, const Schema& schema);
/// An operator's entry in the reference, as text.
std::string reference_of(const Registry& registry, std::string_view name);

}  // namespace doppio
