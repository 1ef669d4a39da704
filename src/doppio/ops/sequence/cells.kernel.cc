// One step of an LSTM or a GRU, from gates that were already summed.
#include "doppio/ops/kernel.h"
#include "doppio/ops/maps.h"

namespace doppio::ops {
namespace cells {

struct Cell {
  IndexList lengths;
  bool has_lengths, drops;
  int64_t step, width;
  float forget_bias;
  const float *hidden, *memory, *gates;
  /// With `dgates`, the new states receive the gradients of the old ones.
  float *new_hidden, *new_memory, *dgates;
  const float *dhidden, *dmemory;

  DOPPIO_HD bool row_ended(int64_t row) const { return has_lengths && step >= lengths[row]; }
  DOPPIO_HD float passed(float value) const { return drops ? 0 : value; }
  DOPPIO_HD int64_t gate(int64_t i, int count, int which) const {
    return i + (i / width * (count - 1) + which) * width;
  }
};

struct Lstm : Cell {
  static constexpr int kGates = 4, kFirstGate = 0, kStates = 2;
  static constexpr auto doc =
      "One step of an LSTM, whose gates are input, forget, output and candidate. A sequence that has ended keeps its "
      "states.";

  DOPPIO_HD void operator()(int64_t i) const {
    const bool backward = dgates != nullptr;
    row_ended(i / width) ? keep(i, backward) : advance(i, gate(i, kGates, kFirstGate), backward);
  }
  DOPPIO_HD void keep(int64_t i, bool backward) const {
    new_hidden[i] = passed((backward ? dhidden : hidden)[i]);
    new_memory[i] = passed((backward ? dmemory : memory)[i]);
  }
  DOPPIO_HD void advance(int64_t i, int64_t at, bool backward) const {
    const float input = kernels::sigmoid(gates[at]), forget = kernels::sigmoid(gates[at + width] + forget_bias);
    const float output = kernels::sigmoid(gates[at + 2 * width]), candidate = kernels::tanh(gates[at + 3 * width]);
    const float kept = forget * memory[i] + input * candidate, shown = kernels::tanh(kept);
    const float slope = backward ? dmemory[i] + dhidden[i] * output * (1 - shown * shown) : 0;
    new_hidden[i] = backward ? 0 : output * shown;
    new_memory[i] = backward ? slope * forget : kept;
    if (!backward) return;
    dgates[at] = slope * candidate * input * (1 - input);
    dgates[at + width] = slope * memory[i] * forget * (1 - forget);
    dgates[at + 2 * width] = dhidden[i] * shown * output * (1 - output);
    dgates[at + 3 * width] = slope * input * (1 - candidate * candidate);
  }
};

struct Gru : Cell {
  static constexpr int kGates = 3, kFirstGate = 1, kStates = 1;
  static constexpr auto doc =
      "One step of a GRU, whose gates are reset, which was already applied, update and candidate. A sequence that has "
      "ended keeps its state.";

  DOPPIO_HD void operator()(int64_t i) const {
    const bool backward = dgates != nullptr;
    row_ended(i / width) ? keep(i, backward) : advance(i, gate(i, kGates, kFirstGate), backward);
  }
  DOPPIO_HD void keep(int64_t i, bool backward) const { new_hidden[i] = passed((backward ? dhidden : hidden)[i]); }
  DOPPIO_HD void advance(int64_t i, int64_t at, bool backward) const {
    const float update = kernels::sigmoid(gates[at]), candidate = kernels::tanh(gates[at + width]);
    new_hidden[i] = backward ? dhidden[i] * update : hidden[i] * update + candidate * (1 - update);
    if (!backward) return;
    dgates[at] = dhidden[i] * (hidden[i] - candidate) * update * (1 - update);
    dgates[at + width] = dhidden[i] * (1 - update) * (1 - candidate * candidate);
  }
};

#ifndef __CUDACC__

/// With the branches outside the loop, the CPU can vectorise it: along a row, or down the columns of narrow ones.
template <class Kind, bool Backward>
struct WholeRows {
  Kind cell;
  int64_t rows, at_once;

  void operator()(kernels::VectorTeam team, int64_t block) const {
    const int64_t width = cell.width, begin = block * at_once, end = std::min(begin + at_once, rows);
    const auto advance = [&](int64_t row, int64_t j) {
      cell.advance(row * width + j, (row * Kind::kGates + Kind::kFirstGate) * width + j, Backward);
    };
    for (int64_t row = begin, count = 0; row < end; row += std::max<int64_t>(count, 1)) {
      for (count = 0; row + count < end && !cell.row_ended(row + count);) ++count;
      if (count == 0) team.each(width, [&](int64_t j) { cell.keep(row * width + j, Backward); });
      if (count == 1) team.each(width, [&](int64_t j) { advance(row, j); });
      for (int64_t j = 0; count > 1 && j < width; ++j) team.each(count, [&](int64_t k) { advance(row + k, j); });
    }
  }
};

template <class Kind, bool IsGradient>
struct Unit {
  static constexpr auto doc = IsGradient ? kGradientDoc : Kind::doc;
  static constexpr size_t kStates = Kind::kStates;
  bool has_lengths = true;
  bool drops = false;
  float forget_bias = 0;

  void describe(Schema& s) {
    s.attribute("sequence_lengths", has_lengths, "take them")
        .attribute("drop_states", drops, "give zeros after a sequence's end");
    if (kStates == 2) s.attribute("forget_bias", forget_bias, "added to the forget gate");
    const auto states = [](std::array<const char*, 2> names, auto declare) {
      std::for_each_n(names.begin(), kStates, declare);
    };
    const auto input = [&](const char* name) { s.input(name); };
    const auto output = [&](const char* name) { s.output(name); };
    states({"hidden", "cell"}, input);
    s.takes(Float{}).input("gates");
    if (has_lengths) s.input("lengths").of(Indices{});
    s.input("timestep").on_host().of(Indices{});
    if (!IsGradient) return states({"new_hidden", "new_cell"}, output);
    states({"new_hidden", "new_cell"}, input);
    states({"dnew_hidden", "dnew_cell"}, input);
    states({"dhidden", "dcell"}, output);
    s.output("dgates");
  }
  size_t timestep() const { return kStates + (has_lengths ? 2 : 1); }
  std::vector<TensorType> infer(Inputs in) const {
    const TensorType state = like_all(in.first(kStates));
    require(state.shape.size() == 3, "a state must be (1, batch, width)");
    require_count(*in[kStates], state.shape.product() * Kind::kGates, "the gates");
    if (has_lengths) require_count(*in[kStates + 1], state.shape[0] * state.shape[1], "the lengths");
    require_count(*in[timestep()], 1, "the timestep");
    for (const Tensor* result : in.subspan(timestep() + 1))
      require_count(*result, state.shape.product(), "a new state, and its gradient,");
    std::vector<TensorType> types(kStates, state);
    types.push_back(type_of(*in[kStates]));
    return types;
  }
  void run(Context& ctx, Inputs in, Outputs out) const {
    const Cell cell{IndexList(*in[kStates + 1]),
                    has_lengths,
                    drops,
                    in[timestep()]->template to_vector<int64_t>()[0],
                    in[0]->size(2),
                    forget_bias,
                    in[0]->raw<float>(),
                    in[kStates - 1]->template raw<float>(),
                    in[kStates]->template raw<float>(),
                    out[0].raw<float>(),
                    out[kStates - 1].template raw<float>(),
                    IsGradient ? out.back().raw<float>() : nullptr,
                    in[in.size() - kStates]->template raw<float>(),
                    in.back()->raw<float>()};
    if (IsGradient) ctx.fill(out.back(), 0);
    const int64_t count = in[0]->count();
    if (ctx.target().device.is_gpu() || count == 0) return each(ctx, count, Kind{cell}, 32);
    const int64_t rows = count / cell.width, at_once = cell.width < kShortRow ? 64 : 1;
    for_each_row(kernels::Cpu{}, ceil_div(rows, at_once), 8 * at_once * cell.width,
                 WholeRows<Kind, IsGradient>{{cell}, rows, at_once});
  }
  static void gradient(Gradient& g)
    requires(!IsGradient)
  {
    Gradient::Names given = g.with_inputs({}, 0);
    Gradient::Names slopes;
    for (size_t i = 0; i < 2 * kStates; ++i) given.push_back(i < kStates ? g.y(i) : g.dy(i - kStates));
    for (size_t i = 0; i <= kStates; ++i) slopes.push_back(g.dx(i));
    g.emit_gradient(given, slopes);
  }
};

#endif

}  // namespace cells

using namespace cells;

#ifdef __CUDACC__
template void compile<Lstm, Gru>();
#else
void register_cells(Registry& registry) {
  registry.add<Unit<Lstm, false> >("LSTMUnit");
  registry.add<Unit<Lstm, true> >("LSTMUnitGradient");
  registry.add<Unit<Gru, false> >("GRUUnit");
  registry.add<Unit<Gru, true> >("GRUUnitGradient");
}
#endif

}  // namespace doppio::ops
