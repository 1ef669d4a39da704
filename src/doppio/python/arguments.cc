#include "doppio/python/arguments.h"

#include "doppio/formats/caffe2.h"
#include "doppio/python/values.h"

namespace doppio::python {
namespace {

bool is_text(nb::handle value) { return nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value); }

template <class Read>
auto list_from(nb::handle items, const Read& read) {
  std::vector<decltype(read(items))> values;
  for (const nb::handle item : items) values.push_back(read(item));
  return values;
}

struct ToPython {
  nb::object operator()(std::monostate) const { return nb::list(); }
  nb::object operator()(const std::string& value) const {
    return helper("text_or_bytes")(nb::bytes(value.data(), value.size()));
  }
  nb::object operator()(const std::shared_ptr<const NetDef>&) const { fail("a Python operator cannot take a net"); }
  template <class T>
  nb::object operator()(const std::vector<T>& values) const {
    nb::list items;
    for (const T& value : values) items.append((*this)(value));
    return items;
  }
  template <class T>
  nb::object operator()(T number) const {
    return nb::cast(number);
  }
};

}  // namespace

Argument argument_from(nb::handle value) {
  if (nb::isinstance<nb::int_>(value) || nb::isinstance<nb::bool_>(value)) return integer_from(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (is_text(value)) return string_from(value);
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
    if (!nb::hasattr(value, "SerializeToString")) return argument_from(call_helper("plain_argument", value));
    return std::make_shared<const NetDef>(formats::parse_net(string_from(value.attr("SerializeToString")())));
  }
  if (nb::len(value) == 0) return {};
  if (is_text(value[0])) return list_from(value, string_from);
  bool integers = true;
  for (const nb::handle item : value) integers &= PyIndex_Check(item.ptr()) != 0;
  if (integers) return list_from(value, integer_from);
  return list_from(value, [](nb::handle item) { return static_cast<double>(nb::float_(item)); });
}

nb::object to_python(const Argument& argument) { return std::visit(ToPython{}, argument); }

}  // namespace doppio::python
