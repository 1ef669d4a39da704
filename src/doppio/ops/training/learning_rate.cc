#include <cmath>
#include <numbers>
#include <set>

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"

namespace doppio::ops {
namespace {

/// The factor of the base rate at an iteration.
using Policy = std::function<double(double)>;

/// Reads the attributes of one policy, whose names may have a prefix.
class Settings {
 public:
  Settings(Schema& s, std::set<std::string>& names, std::string prefix)
      : schema_(s), names_(names), prefix_(std::move(prefix)) {}

  template <class T>
  T get(const std::string& name, std::optional<T> absent = {}) const {
    std::optional<T> given;
    schema_.attribute(*names_.insert(prefix_ + name).first, given, "");
    if (!given && !absent) fail("attribute \"{}{}\" is required", prefix_, name);
    return given ? *given : *absent;
  }
  double real(const std::string& name, std::optional<float> absent = {}) const { return get(name, absent); }
  double count(const std::string& name, std::optional<int64_t> absent = {}, int64_t least = 1) const {
    const int64_t value = get(name, absent);
    require(value >= least, "attribute \"{}{}\" must be at least {}, got {}", prefix_, name, least, value);
    return static_cast<double>(value);
  }
  Settings within(const std::string& prefix) const { return {schema_, names_, prefix}; }

 private:
  Schema& schema_;
  std::set<std::string>& names_;  // the schema only refers to them
  std::string prefix_;
};

Policy warm_up(double start, double length) {
  return [=](double i) { return i >= length ? 1 : start + (1 - start) * i / length; };
}

Policy inverse(const Settings& s) {
  return [gamma = s.real("gamma"), power = s.real("power")](double i) { return std::pow(1 + gamma * i, -power); };
}

Policy cyclical(double ratio, double step, double decay) {
  return [=](double i) {
    const double cycle = std::floor(i / (2 * step));
    return 1 + (ratio - 1) * (1 - std::abs(i / step - 2 * cycle - 1)) * std::pow(decay, cycle);
  };
}

Policy cosine(const Settings& s) {
  const double low = s.real("min_lr", 0.1F), high = s.real("max_lr", 0.5F), period = s.count("period", 50);
  const double growth = s.real("t_mult", 1), shrink = s.real("lr_shrink", 0.99F);
  return [=](double i) {
    const double cycle =
        std::floor(growth == 1 ? i / period : std::log(1 - i / period * (1 - growth)) / std::log(growth));
    const double stretch = std::pow(growth, cycle);
    const double start = period * (growth == 1 ? cycle : (1 - stretch) / (1 - growth));
    return std::pow(shrink, cycle) *
           (low + (high - low) / 2 * (1 + std::cos(std::numbers::pi * (i - start) / (period * stretch))));
  };
}

/// Constant, then rising to 1, and then `rest`, which counts from there.
Policy after_warming_up(const Settings& s, Policy rest) {
  const double start = s.real("start_warmup_multiplier", 0.1F);
  const double constant = s.count("constant_warmup_num_iter", 10'000'000, 0),
               linear = s.count("linear_warmup_num_iter", 10'000'000, 0);
  return [=, rise = warm_up(start, linear), rest = std::move(rest)](double i) {
    return i < constant ? start : i < constant + linear ? rise(i - constant) : rest(i - constant - linear);
  };
}

Policy read_policy(const Settings& s, double base, bool is_part);

Policy composite(const Settings& s, double base) {
  std::map<double, Policy> by_start;
  double start = 1;
  for (const int64_t length : s.get<std::vector<int64_t>>("sub_policy_num_iters")) {
    require(length > 0, "sub_policy_num_iters must be positive");
    const Settings part = s.within(text("sub_policy_{}_", by_start.size()));
    by_start[by_start.empty() ? -HUGE_VAL : start] = [scale = part.real("lr_scale", 1),
                                                      policy = read_policy(part, base, true)](double i) {
      return scale * policy(i);
    };
    start += static_cast<double>(length);
  }
  require(!by_start.empty(), "sub_policy_num_iters is empty");
  return [by_start](double i) { return std::prev(by_start.upper_bound(i))->second(i); };
}

Policy read_policy(const Settings& s, double base, bool is_part) {
  const auto name = s.get<std::string>("policy");
  const auto fixed = [](double) { return 1.0; };
  if (name == "fixed") return fixed;
  if (name == "step")
    return [size = s.count("stepsize"), gamma = s.real("gamma")](double i) {
      return std::pow(gamma, std::floor(i / size));
    };
  if (name == "exp") return [gamma = s.real("gamma")](double i) { return std::pow(gamma, i); };
  if (name == "inv") return inverse(s);
  if (name == "poly")
    return [end = s.count("max_iter"), power = s.real("power")](double i) {
      return std::pow(std::max(1 - i / end, 0.0), power);
    };
  if (name == "linearWarmup") return warm_up(s.real("start_multiplier", 0), s.count("num_iter", 0, 0));
  if (name == "constantWarmup")
    return
        [first = s.real("multiplier", 0.5F), end = s.count("num_iter", 0, 0)](double i) { return i < end ? first : 1; };
  if (name == "gate")
    return [first = s.real("multiplier_1", 1), then = s.real("multiplier_2", 1),
            end = s.count("num_iter", 0, 0)](double i) { return i < end ? first : then; };
  if (name == "pieceWarmup") {
    return [m = std::array{s.real("m1", 0.5F), s.real("m2", 0.5F), s.real("m3", 0.5F)}, n1 = s.count("n1", 0, 0),
            n2 = s.count("n2", 0, 0)](double i) {
      return m[i < n1 ? 0 : i < n2 ? 1 : 2];
    };
  }
  if (name == "alter") {
    const bool active_first = s.get<bool>("active_first", true);
    const double active = s.count("active_period", {}, 0),
                 inactive = s.count("inactive_period", {}, active > 0 ? 0 : 1);
    return [=](double i) {
      return (std::fmod(i, active + inactive) < (active_first ? active : inactive)) == active_first ? 1.0 : 0.0;
    };
  }
  if (name == "hill") {
    const double top = s.count("num_iter");
    return [=, rise = warm_up(s.real("start_multiplier", 0), top), fall = inverse(s),
            end = s.real("end_multiplier", 0)](double i) { return i < top ? rise(i) : std::max(end, fall(i - top)); };
  }
  if (name == "slope") {
    const double first = s.count("num_iter_1"), second = s.count("num_iter_2", {}, static_cast<int64_t>(first) + 1);
    return [=, from = s.real("multiplier_1", 0), to = s.real("multiplier_2", 0)](double i) {
      return i < first ? from : std::max(to, from + (to - from) * (i - first) / (second - first));
    };
  }
  if (name == "cyclical")
    return cyclical(std::abs(s.real("max_lr", 0.005F) / base), s.count("stepsize"), s.real("decay", 1));
  if (name == "cosine") return cosine(s);
  if (name == "constantThenLinearWarmup") return after_warming_up(s, fixed);
  if (name == "compositeCyclical")
    return after_warming_up(s, cyclical(std::abs(s.real("cyclical_max_lr", 0.05F) / base),
                                        s.count("cyclical_step_size", 1'000'000), s.real("cyclical_decay", 1)));
  if (name == "compositeCosine") return after_warming_up(s, cosine(s.within("cosine_")));
  require(name == "composite" && !is_part, "there is no policy \"{}\"{}", name, is_part ? " for a part" : "");
  return composite(s, base);
}

struct LearningRate {
  static constexpr auto doc =
      "base_lr times a policy's factor at an iteration, as a float32 scalar. workspaces.md lists the policies and "
      "their attributes.";
  float base = 0;
  std::set<std::string> names;
  Policy policy;

  void describe(Schema& s) {
    s.input("iteration")
        .on_host()
        .of(Indices{})
        .output("lr")
        .of(Types<float>{})
        .attribute("base_lr", base, "usually negative")
        .required();
    if (std::string name; s.documenting()) return void(s.attribute("policy", name, "its name").required());
    policy = read_policy(Settings(s, names, ""), base, false);
  }
  static TensorType infer(const Tensor& iteration) {
    require_count(iteration, 1, "the iteration");
    return {DType::Float32, {}};
  }
  void run(Context& ctx, const Tensor& iteration, Tensor& rate) const {
    ctx.fill(rate, base * policy(iteration.to_vector<double>()[0]));
  }
};

}  // namespace

void register_learning_rate(Registry& registry) { registry.add<LearningRate>("LearningRate"); }

}  // namespace doppio::ops
