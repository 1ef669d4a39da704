#include "doppio/op/schema.h"

#include <algorithm>
#include <cctype>

namespace doppio {
namespace {

/// Returns the fewest blobs that the ports take.
size_t check_count(std::string_view what, const std::vector<Port>& ports, std::optional<size_t> count) {
  size_t least = 0;
  size_t most = 0;
  for (const Port& port : ports) {
    least += port.least;
    most = port.most == SIZE_MAX ? SIZE_MAX : most + port.most;
  }
  if (!count || (*count >= least && *count <= most)) return least;
  const std::string range = least == most      ? text("{}", least)
                            : most == SIZE_MAX ? text("at least {}", least)
                                               : text("{} to {}", least, most);
  fail("expected {} {}(s), got {}", range, what, *count);
}

}  // namespace

Schema& Schema::input(std::string_view name) {
  inputs_.push_back({.name = name});
  last_is_input_ = true;
  return *this;
}

Schema& Schema::output(std::string_view name) {
  outputs_.push_back({.name = name});
  last_is_input_ = false;
  return *this;
}

void Schema::declare(std::string_view name, FunctionRef<void(const Argument&)> read) {
  last_name_ = name;
  last_field_ = {};
  last_least_ = INT64_MIN;
  if (documenting()) return;
  const auto found = definition_->arguments.find(name);
  if (found == definition_->arguments.end()) return;
  read_.push_back(name);
  try {
    read(found->second);
  } catch (const Error&) {
    rethrow_at(text("attribute \"{}\"", name));
  }
}

size_t Schema::choose(std::string_view name, size_t current, std::initializer_list<std::string_view> names,
                      std::string_view doc) {
  if (documenting()) attributes_.push_back({name, doc, {joined(names), std::string(names.begin()[current])}});
  declare(name, [&](const Argument& argument) {
    std::string given;
    read_attribute(argument, given);
    const auto fold = [](unsigned char letter) { return std::tolower(letter); };
    const auto* found = std::ranges::find_if(
        names, [&](std::string_view known) { return std::ranges::equal(known, given, {}, fold, fold); });
    if (found == names.end()) fail("expected one of {}, got \"{}\"", joined(names), given);
    current = found - names.begin();
  });
  return current;
}

Schema& Schema::required() {
  if (documenting()) attributes_.back().required = true;
  require(has({last_name_}), "attribute \"{}\" is required", last_name_);
  return *this;
}

void Schema::check_least(std::string_view name, const IntegerField& field, int64_t least) {
  const auto* const single = std::get_if<int64_t*>(&field);
  for (const int64_t value :
       single != nullptr ? std::span(*single, 1) : std::span(*std::get<std::vector<int64_t>*>(field))) {
    require(value >= least, "attribute \"{}\" must be at least {}, got {}", name, least, value);
  }
}

Schema& Schema::at_least(int64_t least) {
  last_least_ = least;
  if (!documenting() && has({last_name_})) check_least(last_name_, last_field_, least);
  return *this;
}

Schema& Schema::or_input() {
  if (inputs_.size() < input_count()) input_attributes_.push_back({inputs_.size(), last_field_, last_least_});
  return input(last_name_).optional().on_host().of(Indices{});
}

bool Schema::has(std::initializer_list<std::string_view> names) const {
  return documenting() ||
         std::ranges::all_of(names, [&](std::string_view name) { return definition_->arguments.contains(name); });
}

bool Schema::is_pure() const {
  return !users_ && !has_effect_ && !random_ && bodies_.empty() && std::ranges::none_of(inputs_, &Port::object) &&
         std::ranges::none_of(outputs_, &Port::object);
}

std::vector<std::string> Schema::unread_arguments() const {
  std::vector<std::string> unread;
  for (const auto& [name, value] : definition_->arguments) {
    if (!std::ranges::contains(read_, name)) unread.push_back(name);
  }
  return unread;
}

size_t Schema::check_arity() const {
  check_count("input", inputs_, input_count());
  const size_t least =
      check_count("output", outputs_, output_count() > 0 ? std::optional(output_count()) : std::nullopt);
  return std::max(least, output_count());
}

void Schema::accept(std::span<const Tensor* const> inputs) const {
  const Tensor* first = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = input_port(i);
    if (port.object) continue;
    const DType dtype = inputs[i]->dtype();
    const DTypeSet allowed = port.dtypes.value_or(shared_dtypes_);
    require(allowed.contains(dtype), "input {} ({}) is {}, but must be one of {}", i, port.name, dtype, allowed);
    if (port.dtypes) continue;
    if (first == nullptr) first = inputs[i];
    require(dtype == first->dtype(), "the inputs must have one dtype, got {} and {}", first->dtype(), dtype);
  }
  for (const auto& [index, field, least] : input_attributes_) {
    const Tensor& given = *inputs[index];
    const std::string_view name = inputs_[index].name;
    const auto* const single = std::get_if<int64_t*>(&field);
    require(single != nullptr ? given.count() == 1 : given.rank() == 1, "input {} ({}) must be {}, got {}", index, name,
            single != nullptr ? "one value" : "a vector", given);
    std::vector<int64_t> values = given.to_vector<int64_t>();
    if (single != nullptr) {
      **single = values[0];
    } else {
      *std::get<std::vector<int64_t>*>(field) = std::move(values);
    }
    check_least(name, field, least);
  }
}

}  // namespace doppio
