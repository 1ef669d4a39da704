#pragma once

#include <initializer_list>

#include "doppio/op/attribute.h"

namespace doppio {

/// An input or output of an operator.
struct Port {
  std::string_view name;
  size_t least = 1;  ///< how many blobs it stands for
  size_t most = 1;
  std::optional<DTypeSet> dtypes;
  bool on_host = false;
  bool strided = false;
  bool unmoved = false;
  bool shape_only = false;
  bool object = false;
  bool locks = false;
  bool bound = false;
  bool weight = false;
  bool view = false;
  bool part = false;
  size_t in_place = 0;
  size_t in_place_from = 0;
  std::optional<int64_t> padded_axis;

  bool is_auxiliary() const { return least == 0 && most == 1; }
};

struct AttributeEntry {
  std::string_view name;
  std::string_view doc;
  AttributeDescription description;
  bool required = false;
};

/// What an operator's `describe` talks to. Given a definition, it sets each attribute as it is declared, so later
/// declarations may depend on earlier values. Without one, it collects the documentation.
///
/// A modifier applies to the input, output or attribute declared just before it.
class Schema {
 public:
  explicit Schema(const OperatorDef* definition) : definition_(definition) {}

  Schema& input(std::string_view name);
  Schema& output(std::string_view name);

  Schema& optional(bool is_optional = true) { return set(&Port::least, is_optional ? 0 : 1); }
  /// One or more blobs.
  Schema& repeated() { return set(&Port::most, SIZE_MAX); }
  Schema& repeated(size_t count) { return set(&Port::least, count).set(&Port::most, count); }
  /// The input or output has its own dtypes. All the others share one.
  Schema& of(DTypeSet dtypes) { return set(&Port::dtypes, dtypes); }
  /// An input whose values `infer` reads, or an output that is such a value. It stays on the host.
  Schema& on_host() { return set(&Port::on_host, true); }
  /// The input or output may have any strides. Other inputs arrive contiguous, and other outputs as `infer` says.
  Schema& strided() { return set(&Port::strided, true); }
  /// The same, and `run` is fastest if each run of that axis starts at a multiple of dnn::best_pitch.
  Schema& padded(int64_t axis) { return strided().set(&Port::padded_axis, axis); }
  /// These inputs are joined into the output, or these outputs are cut from the first input, as `windows` says.
  Schema& part() { return strided().set(&Port::part, true); }
  /// The input stays where and as it is, because it is read through doppio::copy.
  Schema& unmoved() { return set(&Port::unmoved, true); }
  /// Only the input's dtype and shape are read.
  Schema& shape_only() { return unmoved().set(&Port::shape_only, true); }
  /// The blob need not hold a tensor. `run` reaches it through the context.
  Schema& object() { return set(&Port::object, true); }
  /// The input is a mutex, which is held from before the other inputs are read until the outputs are published.
  Schema& locks() { return object().set(&Port::locks, true); }
  /// `infer` gives only a bound on the output's first size, and `run` shrinks it.
  Schema& bound(bool is_bound = true) { return set(&Port::bound, is_bound); }
  /// The input is usually a learned constant.
  Schema& weight() { return set(&Port::weight, true); }
  /// The output is not allocated: `run` assigns it a view of an input.
  Schema& view() { return set(&Port::view, true); }
  /// The output may take the memory of one of the first `inputs` inputs. A view starts as that input if it may
  /// overwrite it, and is undefined otherwise.
  Schema& in_place(size_t inputs = 1) { return set(&Port::in_place, inputs); }

  /// The output is that input with changes, made where it lies if nothing else can see it. See Context::updated.
  Schema& updates(size_t input) { return view().in_place().set(&Port::in_place_from, input); }

  /// The dtypes that the inputs may share.
  Schema& takes(DTypeSet dtypes) {
    shared_dtypes_ = dtypes;
    return *this;
  }
  /// There is no device kernel: in a GPU net the operator runs on the host.
  Schema& host_only(bool is_host_only = true) {
    host_only_ = is_host_only;
    return *this;
  }

  /// A user's operator touches its tensors only through the context, so it needs no fallback.
  Schema& any_device() {
    any_device_ = true;
    return *this;
  }
  /// It matters even if nothing reads its outputs.
  Schema& effect() {
    has_effect_ = true;
    return *this;
  }
  /// Its outputs differ from run to run.
  Schema& random(bool is_random = true) {
    random_ = is_random;
    return *this;
  }
  /// `infer` cannot tell the outputs, which must then be views or objects.
  Schema& not_inferable() {
    inferable_ = false;
    return *this;
  }

  template <class T>
  Schema& attribute(std::string_view name, T& field, std::string_view doc) {
    if (documenting()) attributes_.push_back({name, doc, describe_attribute(field)});
    declare(name, [&](const Argument& argument) { read_attribute(argument, field); });
    if constexpr (std::is_same_v<T, int64_t> || std::is_same_v<T, std::vector<int64_t>>) last_field_ = &field;
    if constexpr (std::is_same_v<T, Body>) bodies_.push_back(&field);
    return *this;
  }
  /// An enum, given by the name at its value's position.
  template <class Enum>
  Schema& choice(std::string_view name, Enum& field, std::initializer_list<std::string_view> names,
                 std::string_view doc) {
    field = static_cast<Enum>(choose(name, static_cast<size_t>(field), names, doc));
    return *this;
  }
  Schema& required();
  /// For integers and lists of them.
  Schema& at_least(int64_t least);
  /// Adds an optional host input that, when present, gives the integer or list instead.
  Schema& or_input();

  /// Whether the definition has all these arguments. True when documenting.
  bool has(std::initializer_list<std::string_view> names) const;
  size_t input_count() const { return documenting() ? 0 : definition_->inputs.size(); }
  std::string_view input_name(size_t index) const {
    return index < input_count() ? std::string_view(definition_->inputs[index]) : "";
  }
  /// 0 when the caller leaves it to the operator.
  size_t output_count() const { return documenting() ? 0 : definition_->outputs.size(); }
  std::vector<std::string> output_names() const {
    return documenting() ? std::vector<std::string>() : definition_->outputs;
  }
  bool documenting() const { return definition_ == nullptr; }

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const Port& input_port(size_t index) const { return inputs_[std::min(index, inputs_.size() - 1)]; }
  const Port& output_port(size_t index) const { return outputs_[std::min(index, outputs_.size() - 1)]; }
  const std::vector<AttributeEntry>& attributes() const { return attributes_; }
  DTypeSet shared_dtypes() const { return shared_dtypes_; }
  bool is_host_only() const { return host_only_ || (users_ && !any_device_); }
  bool is_users() const { return users_; }
  bool is_random() const { return random_; }
  bool has_effect() const { return has_effect_; }
  /// Whether it makes tensors from tensors, the same ones every time, and does nothing else.
  bool is_pure() const;
  bool is_inferable() const { return inferable_; }
  const std::vector<const Body*>& bodies() const { return bodies_; }
  void mark_as_users() { users_ = true; }

  /// The definition's arguments that the operator did not read.
  std::vector<std::string> unread_arguments() const;
  /// The number of outputs, after checking the definition's inputs and outputs against the ports.
  size_t check_arity() const;
  /// Checks the dtypes, and sets the attributes that inputs give.
  void accept(std::span<const Tensor* const> inputs) const;

 private:
  using IntegerField = std::variant<std::monostate, int64_t*, std::vector<int64_t>*>;

  struct InputAttribute {
    size_t input;
    IntegerField field;
    int64_t least;
  };

  template <class T>
  Schema& set(T Port::* field, std::type_identity_t<T> value) {
    (last_is_input_ ? inputs_ : outputs_).back().*field = value;
    return *this;
  }
  void declare(std::string_view name, FunctionRef<void(const Argument&)> read);
  size_t choose(std::string_view name, size_t current, std::initializer_list<std::string_view> names,
                std::string_view doc);
  static void check_least(std::string_view name, const IntegerField& field, int64_t least);

  const OperatorDef* definition_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<AttributeEntry> attributes_;
  std::vector<InputAttribute> input_attributes_;
  std::vector<std::string_view> read_;
  DTypeSet shared_dtypes_ = AllTypes{};
  std::vector<const Body*> bodies_;
  bool host_only_ = false;
  bool any_device_ = false;
  bool users_ = false;
  bool has_effect_ = false;
  bool random_ = false;
  bool inferable_ = true;

  bool last_is_input_ = true;
  std::string_view last_name_;
  IntegerField last_field_;
  int64_t last_least_ = INT64_MIN;
};

}  // namespace doppio
