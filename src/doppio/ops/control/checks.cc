// Operators for watching a net.
#include <cmath>
#include <fstream>
#include <numeric>
#include "doppio/base/files.h"
#include "doppio/base/integers.h"
#include "doppio/op/registry.h"
#include "doppio/ops/control/finite.kernel.h"
#include "doppio/ops/elementwise/arithmetic.h"
#include "doppio/ops/reduce.h"
#include "doppio/ops/reductions/extremes.h"
#include "doppio/tensor/describe.h"

namespace doppio::ops {
namespace {

struct NanCheck {
  static constexpr auto doc =
      "The first input, after checking that it holds no NaN or infinity. The error gives the first such element's "
      "row-major index.";

  static void describe(Schema& s) {
    s.effect().takes(Floats{}).input("X").input("others").optional().repeated().object().output("Y").view();
  }
  static TensorType infer(const Tensor& x) { return {x.dtype(), x.shape()}; }
  static void run(Context& ctx, const Tensor& x, Tensor& y) {
    if (x.count() > 0)
      ctx.launch(
          RequireFinite{x, ctx.scratch({ceil_div(x.count(), RequireFinite::kChunk)}, DType::Int32), ctx.fault()});
    y = x;
  }
  static void gradient(Gradient& g) { g.emit("NanCheck", {g.dy(0)}, {g.dx(0)}); }
};

struct EnforceFinite {
  static constexpr auto doc = "NanCheck without an output.";

  static void describe(Schema& s) { s.effect().takes(Floats{}).input("X"); }
  static void run(Context& ctx, const Tensor& x) {
    Tensor unused;
    NanCheck::run(ctx, x, unused);
  }
};

struct Assert {
  static constexpr auto doc = "Fails unless every element holds.";
  std::string message;

  void describe(Schema& s) {
    s.effect()
        .takes(Types<bool, int32_t, int64_t>{})
        .input("X")
        .on_host()
        .attribute("error_msg", message, "what to say");
  }
  void run(const Tensor& x) const {
    const std::vector<bool> holds = x.to_vector<bool>();
    const auto first = std::find(holds.begin(), holds.end(), false);
    require(first == holds.end(), "element {} does not hold{}{}", first - holds.begin(), message.empty() ? "" : ": ",
            message);
  }
};

/// Standard error, or a file in the workspace's root folder that is named after a blob and starts empty.
struct Log {
  bool to_file = false;
  std::string_view name;
  std::ofstream file;

  void write(const Context& ctx, std::string_view extension, const std::string& line) {
    if (!to_file) return fmt::print(stderr, "{}\n", line);
    if (!file.is_open()) file.open(ctx.files().resolve(text("{}{}", name, extension), true));
    require(static_cast<bool>(file << line << '\n' << std::flush), "cannot write {}{}", name, extension);
  }
};

struct Summarize {
  static constexpr auto doc = "The smallest value, the largest, the mean and the sample's standard deviation.";
  Log log;

  void describe(Schema& s) {
    s.effect()
        .takes(Types<float>{})
        .input("X")
        .output("summary")
        .optional()
        .on_host()
        .attribute("to_file", log.to_file, "add them to the file NAME.summary");
    log.name = s.input_name(0);
  }
  static TensorType infer(const Tensor& x) {
    require(x.count() > 0, "the input is empty");
    return {DType::Float32, {4}};
  }
  void run(Context& ctx, const Tensor& x, Tensor* summary) {
    const Tensor found = ctx.scratch({4}, x.dtype());
    const View centred = ctx.scratch(x.shape(), x.dtype());
    for (const int i : {0, 1}) extreme_to(ctx, found.View::select(0, i), x, {}, i == 1);
    sum_all(ctx, found.View::select(0, 2), x, x.count());
    subtract(ctx, centred, x, found.View::select(0, 2));
    sum_squares(ctx, found.View::select(0, 3), centred, std::max<int64_t>(x.count() - 1, 1));
    std::vector<float> values = found.to_vector<float>();
    values[3] = std::sqrt(values[3]);
    if (summary != nullptr) std::ranges::copy(values, summary->raw<float>());
    if (log.to_file)
      log.write(ctx, ".summary", text("{:g} {:g} {:g} {:g}", values[0], values[1], values[2], values[3]));
  }
};

struct Print {
  static constexpr auto doc = "Writes a tensor's name, type and first elements to standard error.";
  int64_t limit = 1000;
  int64_t every = 1;
  int64_t runs = 0;
  Log log;

  void describe(Schema& s) {
    s.effect().input("X").unmoved();
    s.attribute("limit", limit, "the most elements to show; 0 means the default").at_least(0);
    s.attribute("every_n", every, "print on the first run, and then on every n-th").at_least(1);
    s.attribute("to_file", log.to_file, "write to the file NAME.log instead");
    if (limit == 0) limit = Print().limit;
    log.name = s.input_name(0);
  }
  void run(Context& ctx, const Tensor& x) {
    if (runs++ % every == 0)
      log.write(ctx, ".log", text("{}{}{}: {}", log.name, log.name.empty() ? "" : " ", x, first_elements(x, limit)));
  }
};

}  // namespace

void register_checks(Registry& registry) {
  registry.add<NanCheck>("NanCheck");
  registry.add<Print>("Print");
  registry.add<EnforceFinite>("EnforceFinite");
  registry.add<Assert>("Assert");
  registry.add<Summarize>("Summarize");
}

}  // namespace doppio::ops
