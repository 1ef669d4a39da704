#include <algorithm>
#include <charconv>
#include <chrono>
#include <ranges>

#include "doppio/base/parallel.h"
#include "doppio/base/progress.h"
#include "doppio/cli/commands.h"
#include "doppio/cli/loading.h"
#include "doppio/cli/output.h"
#include "doppio/formats/trace.h"

namespace doppio::cli {
namespace {

double seconds_of(FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::string duration(double seconds) {
  return seconds < 1e-3 ? text("{:.1f} us", seconds * 1e6) : text("{:.2f} ms", seconds * 1e3);
}

double quantile(std::vector<double> samples, double share) {
  std::ranges::sort(samples);
  return samples[static_cast<size_t>(share * static_cast<double>(samples.size() - 1))];
}

std::pair<std::string, TensorType> parse_shape(const std::string& argument, const Model& model) {
  const size_t split = argument.rfind('=');
  require(split != std::string::npos || model.inputs().size() == 1, "--shape {}: say which input this is, as NAME={}",
          argument, argument);
  const std::string sizes = argument.substr(split + 1);
  Dims shape;
  for (const auto size : std::views::split(sizes, ',')) {
    const auto [end, error] =
        std::from_chars(size.data(), size.data() + size.size(), (shape.push_back(0), shape[shape.size() - 1]));
    require(error == std::errc() && end == size.data() + size.size(), "--shape {}: expected sizes such as 1,3,224,224",
            argument);
  }
  return {split == std::string::npos ? model.inputs()[0] : argument.substr(0, split), {DType::Float32, shape}};
}

/// Those that no file gives are drawn, in the shapes asked for or else in those of the init net's placeholders.
NamedTensors inputs_for(const Model& model, const BenchOptions& options) {
  NamedTensors inputs = read_inputs(model, options);
  std::map<std::string, TensorType> types;
  for (const std::string& argument : options.shapes) types.insert(parse_shape(argument, model));
  types.insert_range(model.placeholders());
  for (const auto& [name, type] : types) {
    if (std::ranges::contains(inputs | std::views::keys, name)) continue;
    const Arguments shape{{"shape", std::ranges::to<std::vector>(type.shape)}};
    inputs.emplace_back(name, call("UniformFill", {}, shape, {.random_seed = 0})[0].to(type.dtype));
  }
  for (const std::string& name : model.inputs())
    require(std::ranges::contains(inputs | std::views::keys, name),
            "give input \"{}\" with --input, or its shape with --shape", name);
  return inputs;
}

std::vector<double> sample_times(double seconds, FunctionRef<void()> work) {
  constexpr size_t kLeastRuns = 5;
  constexpr int kSlices = 10;
  Progress progress("timing", kSlices);
  std::vector<double> samples;
  double total = 0;
  for (int slice = 1; slice <= kSlices; ++slice, progress.advance()) {
    while (total < seconds * slice / kSlices || samples.size() < kLeastRuns)
      total += samples.emplace_back(seconds_of(work));
  }
  return samples;
}

void print_latency(std::string_view label, double seconds, FunctionRef<void()> work) {
  std::vector<double> samples = sample_times(seconds, work);
  print("{:<22}{:>10}   ({} to {} for 80% of {} runs)\n", label, duration(quantile(samples, 0.5)),
        duration(quantile(samples, 0.1)), duration(quantile(samples, 0.9)), samples.size());
}

/// Each step's median over several runs. Every run of the same inputs has the same steps.
Profile typical_profile(const Model& model, const NamedTensors& inputs) {
  constexpr int kRuns = 7;
  std::vector<Profile> runs(kRuns);
  for (Profile& run : runs) run = model.profile(inputs);
  Profile typical = runs.back();
  for (size_t i = 0; i < typical.size(); ++i) {
    std::vector<double> samples;
    for (const Profile& run : runs) {
      if (run.size() == typical.size()) samples.push_back(run[i].seconds);
    }
    typical[i].seconds = quantile(samples, 0.5);
  }
  return typical;
}

void print_tables(Profile steps, size_t listed) {
  std::map<std::string, std::pair<double, int>> by_type;
  double total = 0;
  for (const StepTime& step : steps) {
    total += step.seconds;
    by_type[step.type].first += step.seconds;
    ++by_type[step.type].second;
  }
  const auto print_row = [&](double seconds, const std::string& what) {
    print("{:>10} {:>5.1f}%  {}\n", duration(seconds), 100 * seconds / total, what);
  };
  std::vector<std::pair<std::string, std::pair<double, int>>> types(by_type.begin(), by_type.end());
  std::ranges::sort(types, std::greater(), [](const auto& entry) { return entry.second; });
  print("\nby operator, each step timed alone ({} in all):\n", duration(total));
  for (const auto& [type, sum] : types) print_row(sum.first, text("{} x {}", type, sum.second));
  std::ranges::stable_sort(steps, std::greater(), &StepTime::seconds);
  print("\nslowest steps:\n");
  for (const StepTime& step : steps | std::views::take(listed))
    print_row(step.seconds, text("{:>5} {:<7} {} -> {}", step.position, step.device, step.type, step.output));
}

void save_trace(const std::string& path, const Profile& steps) {
  std::vector<formats::TraceEvent> events;
  double clock = 0;
  for (const StepTime& step : steps) {
    events.push_back(
        {text("{} {}", step.position, step.type), to_string(step.device), step.output, clock, step.seconds});
    clock += step.seconds;
  }
  formats::save_trace(path, events);
}

}  // namespace

int bench(const BenchOptions& options) {
  std::unique_ptr<const Model> loaded;
  const double loading = seconds_of([&] { loaded = load_model(options); });
  const Model& model = *loaded;
  const NamedTensors on_host = inputs_for(model, options);
  const auto from_host = [&] {
    for (const auto& [name, output] : model.run(on_host)) output.to(Device::cpu());
  };
  const double first = seconds_of(from_host);
  from_host();
  print("{} on {} in {}, {} threads\n", options.net, options.device, options.precision, num_threads());
  for (const auto& [name, input] : on_host) print("  {} {}\n", name, to_string(input));
  print("{:<22}{:>10}\n{:<22}{:>10}\n", "load", duration(loading), "first run", duration(first));
  print_latency(model.device().is_gpu() ? "run, from host to host" : "run", options.seconds, from_host);

  NamedTensors on_device = on_host;
  for (auto& [name, input] : on_device) input = input.dtype() == DType::String ? input : input.to(model.device());
  const auto within_device = [&] {
    model.run(on_device);
    Stream::current(model.device()).synchronize();
  };
  if (model.device().is_gpu()) {
    for (int warming = 0; warming < 2; ++warming) within_device();
    print_latency("run, on the device", options.seconds, within_device);
  }
  const Profile steps = typical_profile(model, on_device);
  print_tables(steps, options.steps);
  if (!options.trace.empty()) save_trace(options.trace, steps);
  return 0;
}

}  // namespace doppio::cli
