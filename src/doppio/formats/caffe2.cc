#include "doppio/formats/caffe2.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cctype>
#include <climits>

#include "doppio/base/check.h"
#include "doppio/base/finally.h"
#include "doppio/base/integers.h"
#include "doppio/base/parallel.h"
#include "doppio/base/progress.h"
#include "doppio/device/cpu/host.h"
#include "doppio/formats/file.h"
#include "doppio/formats/text.h"
#include "doppio/formats/wire.h"

namespace doppio::formats {
namespace {

DeviceOption from_wire(const wire::DeviceOption& message) {
  DeviceOption option;
  if (message.has_device_type()) option.type = device_type_from(message.device_type());
  if (message.has_cuda_gpu_id()) option.index = message.cuda_gpu_id();
  if (message.has_device_id()) option.index = message.device_id();
  if (message.has_random_seed()) option.random_seed = message.random_seed();
  return option;
}

NetDef from_wire(const wire::NetDef& message);

const std::string& to_name(const std::string& name) { return require_name(name), name; }

template <class Field>
auto to_vector(const Field& field) {
  return std::vector<typename Field::value_type>(field.begin(), field.end());
}

std::vector<std::string> to_names(const google::protobuf::RepeatedPtrField<std::string>& names) {
  std::ranges::for_each(names, require_name);
  return to_vector(names);
}

Argument from_wire(const wire::Argument& message) {
  if (message.has_i()) return message.i();
  if (message.has_f()) return double{message.f()};
  if (message.has_s()) return message.s();
  if (message.has_n()) return std::make_shared<const NetDef>(from_wire(message.n()));
  if (message.ints_size() > 0) return to_vector(message.ints());
  if (message.floats_size() > 0) return to_vector(message.floats());
  if (message.strings_size() > 0) return to_vector(message.strings());
  return {};
}

OperatorDef from_wire(const wire::OperatorDef& message) {
  OperatorDef op{to_name(message.type()),
                 to_names(message.input()),
                 to_names(message.output()),
                 {},
                 from_wire(message.device_option())};
  for (const wire::Argument& argument : message.arg()) {
    const auto [place, added] = op.arguments.emplace(argument.name(), from_wire(argument));
    require(added || place->second == from_wire(argument), "operator {} has two values for \"{}\"", op.type,
            argument.name());
  }
  return op;
}

OperatorDef operator_from_wire(const wire::OperatorDef& message, size_t position) {
  require(message.has_type(), "it is not a Caffe2 net: operator {} has no type", position);
  return from_wire(message);
}

NetDef from_wire(const wire::NetDef& message) {
  NetDef net{to_name(message.name()),
             {},
             to_names(message.external_input()),
             to_names(message.external_output()),
             from_wire(message.device_option())};
  for (const wire::OperatorDef& op : message.op())
    net.operators.push_back(operator_from_wire(op, net.operators.size()));
  return net;
}

StepDef from_wire(const wire::ExecutionStep& message) {
  constexpr int64_t kMillisecondsPerSecond = 1000;
  const std::string& name = message.name();
  const bool stops = message.has_should_stop_blob();
  require(!message.has_criteria_network(), "step \"{}\" has a criteria_network; use should_stop_blob", name);
  require(!stops || !message.has_num_iter(), "step \"{}\" has both num_iter and should_stop_blob", name);
  require(!message.has_report_net() || message.has_report_interval(), "step \"{}\" lacks its report_interval", name);
  StepDef step{.name = name,
               .nets = to_vector(message.network()),
               .iterations = stops && !message.only_once() ? INT64_MAX : message.num_iter(),
               .stop_blob = message.should_stop_blob(),
               .concurrent = message.concurrent_substeps() || message.num_concurrent_instances() > 1,
               .instances = std::max(message.num_concurrent_instances(), 1),
               .own_workspace = message.create_workspace()};
  if (message.has_run_every_ms()) step.every_ms = message.run_every_ms();
  for (const wire::ExecutionStep& substep : message.substep()) step.substeps.push_back(from_wire(substep));
  if (message.has_report_net())
    step.substeps.push_back(
        {.nets = {message.report_net()}, .every_ms = kMillisecondsPerSecond * message.report_interval()});
  return step;
}

void to_wire(const DeviceOption& option, wire::DeviceOption& message) {
  if (option.type) message.set_device_type(option.type == DeviceType::CUDA ? wire::PROTO_CUDA : wire::PROTO_CPU);
  if (option.index) message.set_device_id(*option.index);
  if (option.random_seed) message.set_random_seed(*option.random_seed);
}

void to_wire(const NetDef& net, wire::NetDef& message);

struct ArgumentWriter {
  wire::Argument& message;

  void operator()(std::monostate) const {}
  void operator()(int64_t value) const { message.set_i(value); }
  void operator()(double value) const { message.set_f(static_cast<float>(value)); }
  void operator()(const std::string& value) const { message.set_s(value); }
  void operator()(const std::vector<int64_t>& values) const {
    message.mutable_ints()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<std::string>& values) const {
    message.mutable_strings()->Add(values.begin(), values.end());
  }
  void operator()(const std::shared_ptr<const NetDef>& net) const { to_wire(*net, *message.mutable_n()); }
  template <std::floating_point T>
  void operator()(const std::vector<T>& values) const {
    for (const T value : values) message.add_floats(static_cast<float>(value));
  }
};

void to_wire(const NetDef& net, wire::NetDef& message) {
  message.set_name(net.name);
  for (const OperatorDef& op : net.operators) {
    wire::OperatorDef& written = *message.add_op();
    written.set_type(op.type);
    written.mutable_input()->Add(op.inputs.begin(), op.inputs.end());
    written.mutable_output()->Add(op.outputs.begin(), op.outputs.end());
    for (const auto& [name, value] : op.arguments) {
      wire::Argument& argument = *written.add_arg();
      argument.set_name(name);
      std::visit(ArgumentWriter{argument}, value);
    }
    to_wire(op.device_option, *written.mutable_device_option());
  }
  message.mutable_external_input()->Add(net.external_inputs.begin(), net.external_inputs.end());
  message.mutable_external_output()->Add(net.external_outputs.begin(), net.external_outputs.end());
  to_wire(net.device_option, *message.mutable_device_option());
}

/// A serialized net as its operators, and a message with its other fields.
std::pair<std::vector<std::string_view>, wire::NetDef> split_net(std::string_view bytes) {
  auto [found, rest] = split_fields(bytes, {wire::NetDef::kOpFieldNumber}, "net");
  std::vector<std::string_view> operators(found.size());
  std::ranges::transform(found, operators.begin(), &Field::bytes);
  return {std::move(operators), parse_binary<wire::NetDef>(rest, "net")};
}

/// An init net's operators hold the weights, a tagged number at a time, so they are worth all the threads.
std::vector<OperatorDef> parse_operators(const std::vector<std::string_view>& serialized, int64_t bytes) {
  std::vector<OperatorDef> operators(serialized.size());
  std::atomic<size_t> next = 0;
  Progress progress("reading operators", serialized.size());
  std::mutex showing;
  parallel_workers(bytes / kMiB, [&](int, int) {
    wire::OperatorDef message;  // reused, so that its arrays grow once
    for (size_t i = next++; i < serialized.size(); i = next++) {
      parse_into(message, serialized[i], "net");
      operators[i] = operator_from_wire(message, i);
      const std::scoped_lock lock(showing);
      progress.advance();
    }
  });
  return operators;
}

class FirstError final : public google::protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int column, const std::string& message) override {
    if (text_.empty()) text_ = text("line {}, column {}: {}", line + 1, column + 1, message);
  }
  const std::string& get() const { return text_; }

 private:
  std::string text_;
};

wire::NetDef parse_text(std::string_view contents) {
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxNesting);
  wire::NetDef message;
  if (!parser.ParseFromString(plain_text(contents), &message))
    fail("it is not a Caffe2 net in text form: {}", error.get());
  return message;
}

NetDef parse_either(std::string_view contents) {
  require(!contents.starts_with("\xff\xfe") && !contents.starts_with("\xfe\xff"),
          "it is UTF-16 text; save it as UTF-8");
  require_fetched(contents);
  // A binary net has control characters, such as the one that starts each operator or a short name's length.
  const auto is_control = [](unsigned char letter) { return letter < ' ' && std::isspace(letter) == 0; };
  auto [operators, message] = std::ranges::any_of(contents, is_control)
                                  ? split_net(contents)
                                  : std::pair(std::vector<std::string_view>(), parse_text(contents));
  const bool has_operators = !operators.empty() || message.op_size() > 0;
  // Other protobuf files, such as ONNX models, parse without error, but into fields that a net does not have.
  require(has_operators || message.unknown_fields().empty(), "it is not a Caffe2 net");
  require(has_operators || message.has_name(), "it holds no net");
  NetDef net = from_wire(message);
  if (!operators.empty()) net.operators = parse_operators(operators, std::ssize(contents));
  return net;
}

}  // namespace

NetDef read_net(const std::filesystem::path& path) {
  try {
    const InputFile file(path);
    require(file.size() <= INT_MAX, "it has {} bytes, and protobuf's limit is 2 GiB", file.size());
    // Not from the pool, which would keep it.
    auto* const contents = static_cast<char*>(cpu::map_pages(file.size() + 1));
    if (contents == nullptr) throw OutOfMemory("it does not fit in host memory");
    const Finally unmap([&] { cpu::unmap_pages(contents, file.size() + 1); });
    parallel_for(file.size(), 4 * kMiB,
                 [&](int64_t begin, int64_t end) { file.read(contents + begin, begin, end - begin); });
    NetDef net = parse_either({contents, static_cast<size_t>(file.size())});
    net.origin = path.string();
    return net;
  } catch (const std::exception&) {
    rethrow_at(path.string());
  }
}

NetDef parse_net(std::string_view bytes) {
  auto message = parse_binary<wire::NetDef>(bytes, "net");
  return from_wire(message);
}

OperatorDef parse_operator(std::string_view bytes) {
  auto message = parse_binary<wire::OperatorDef>(bytes, "operator");
  return from_wire(message);
}

PlanDef parse_plan(std::string_view bytes) {
  const auto message = parse_binary<wire::PlanDef>(bytes, "plan");
  PlanDef plan{message.name()};
  for (const wire::NetDef& net : message.network()) plan.nets.push_back(from_wire(net));
  for (const wire::ExecutionStep& step : message.execution_step()) plan.steps.push_back(from_wire(step));
  return plan;
}

DeviceOption parse_device_option(std::string_view bytes) {
  return from_wire(parse_binary<wire::DeviceOption>(bytes, "device option"));
}

std::string serialize(const NetDef& net) {
  wire::NetDef message;
  to_wire(net, message);
  std::string bytes;
  require(message.SerializeToString(&bytes), "the net is above protobuf's limit of 2 GiB");
  return bytes;
}

DType dtype_from_number(int64_t number) {
  using Proto = wire::TensorProto;
  switch (number) {
    case Proto::FLOAT: return DType::Float32;
    case Proto::INT32: return DType::Int32;
    case Proto::BYTE:
    case Proto::UINT8: return DType::UInt8;
    case Proto::STRING: return DType::String;
    case Proto::BOOL: return DType::Bool;
    case Proto::INT8: return DType::Int8;
    case Proto::UINT16: return DType::UInt16;
    case Proto::INT16: return DType::Int16;
    case Proto::INT64: return DType::Int64;
    case Proto::FLOAT16: return DType::Float16;
    case Proto::DOUBLE: return DType::Float64;
    default: fail("{} is not the number of a supported dtype", number);
  }
}

DType dtype_from_name(std::string_view name) {
  std::string upper(name);
  std::ranges::transform(upper, upper.begin(), [](unsigned char letter) { return std::toupper(letter); });
  wire::TensorProto::DataType number{};
  return wire::TensorProto::DataType_Parse(upper, &number) ? dtype_from_number(number) : parse_dtype(name);
}

}  // namespace doppio::formats
