// Operators that go through a sequence step by step.
#include <algorithm>
#include <set>
#include "doppio/base/interrupt.h"
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/tensor/copy.h"

namespace doppio::ops {
namespace {

struct RecurrentNetwork {
  static constexpr auto doc =
      "Runs a net once for each index of the first input. Each state is a sequence that starts with its initial value. "
      "A link shows the net one step of a state or an input, and an output is a state or its end. The last output, "
      "which Caffe2 keeps for the gradient, is empty.";
  Body step_net{Body::Isolated};
  std::vector<std::string> states, inner_names, outer_names, alias_sources, alias_names;
  std::vector<int64_t> initial_inputs, offsets, windows, alias_offsets;
  std::string timestep = "timestep";
  const OperatorDef* definition = nullptr;
  std::unique_ptr<Workspace> inner;
  std::vector<bool> is_written;

  void describe(Schema& s) {
    s.not_inferable().input("inputs").repeated().object().output("outputs").repeated().object();
    s.attribute("step_net", step_net, "the body")
        .required()
        .attribute("timestep", timestep, "its name for the step's number");
    s.attribute("recurrent_states", states, "their names")
        .attribute("initial_recurrent_state_ids", initial_inputs, "the input that each starts with")
        .at_least(0);
    s.attribute("link_internal", inner_names, "names in the body")
        .attribute("link_external", outer_names, "the state or input of each");
    s.attribute("link_offset", offsets, "how far after the current step it lies").at_least(0);
    s.attribute("link_window", windows, "how many steps it has; 1 if absent").at_least(1);
    s.attribute("alias_dst", alias_names, "outputs").attribute("alias_src", alias_sources, "the state of each");
    s.attribute("alias_offset", alias_offsets, "its first step, which may count from the end");
    if (windows.empty()) windows.assign(offsets.size(), 1);
    require(
        states.size() == initial_inputs.size() &&
            std::ranges::all_of(initial_inputs, [&](int64_t i) { return i < static_cast<int64_t>(s.input_count()); }),
        "each state needs an input to start with");
    require(outer_names.size() == inner_names.size() && offsets.size() == inner_names.size() &&
                windows.size() == inner_names.size() && alias_sources.size() == alias_names.size() &&
                alias_offsets.size() == alias_names.size(),
            "the attributes of the links, and those of the aliases, must have one length");
  }

  void prepare(const Scope& scope) {
    definition = &scope.definition;
    inner = std::make_unique<Workspace>(&scope.workspace);
    std::set<std::string_view> written;
    for (const OperatorDef& op : step_net.net->operators) written.insert_range(op.outputs);
    for (const std::string& name : inner_names) is_written.push_back(written.contains(name));
    // The body changes no blob around it.
    for (const std::string_view name : written) {
      if (!std::ranges::contains(definition->inputs, name)) inner->create_local(name);
    }
    for (const std::string& name : inner_names) inner->create_local(name);
    for (const std::string& name : definition->inputs) inner->create_local(name);
    inner->create_local(timestep);
    scope.build(step_net, *inner);
  }

  /// A vector or a matrix is one step, and a vector serves the whole batch.
  static Tensor start_state(const Tensor& initial, int64_t steps, int64_t batch, Device device) {
    require(initial.rank() >= 1 && initial.rank() <= 3, "an initial state must have 1 to 3 axes, got {}", initial);
    const int64_t given = initial.rank() == 3 ? initial.size(0) : 1;
    Tensor state = Tensor::full({steps + given, batch, initial.size(-1)}, 0, initial.dtype(), device);
    copy(state.slice(0, 0, given), initial);
    return state;
  }

  void run(Context& ctx) const {
    const Tensor first = ctx.input_blob(0).stored_tensor();
    std::map<std::string, Tensor> sequences;
    for (size_t i = 0; i < definition->inputs.size(); ++i) {
      const Blob& input = inner->create_local(definition->inputs[i]) = ctx.input_blob(i);
      if (input.holds_tensor()) sequences[definition->inputs[i]] = input.stored_tensor();
    }
    for (size_t i = 0; i < states.size(); ++i)
      sequences[states[i]] = start_state(ctx.input_blob(initial_inputs[i]).stored_tensor(), first.size(0),
                                         first.size(1), ctx.target().device);
    const auto sequence = [&](const std::string& name) {
      require(sequences.contains(name), "\"{}\" is neither a state nor an input", name);
      return sequences[name];
    };
    for (int64_t step = 0; step < first.size(0); ++step) {
      poll_interrupt();
      const auto window = [&](size_t link) {
        return sequence(outer_names[link]).slice(0, checked_add(step, offsets[link]), windows[link]);
      };
      inner->create_local(timestep) = Tensor::of<int32_t>({static_cast<int32_t>(step)});
      for (size_t i = 0; i < inner_names.size(); ++i) inner->create_local(inner_names[i]) = window(i);
      step_net.run();
      for (size_t i = 0; i < inner_names.size(); ++i) {
        if (is_written[i] && std::ranges::contains(states, outer_names[i]))
          copy_flat(window(i), inner->create_local(inner_names[i]).stored_tensor());
      }
    }
    for (size_t i = 0; i < definition->outputs.size(); ++i) {
      const size_t alias = std::ranges::find(alias_names, definition->outputs[i]) - alias_names.begin();
      if (alias == alias_names.size()) {
        const std::string& name = definition->outputs[i];
        require(std::ranges::contains(states, name) || i + 1 == definition->outputs.size(),
                "output \"{}\" is neither a state nor an alias", name);
        ctx.output_blob(i) = std::ranges::contains(states, name)
                                 ? sequence(name)
                                 : Tensor::empty({0}, DType::Float32, ctx.target().device);
        continue;
      }
      const Tensor whole = sequence(alias_sources[alias]);
      const int64_t start = alias_offsets[alias] + (alias_offsets[alias] < 0 ? whole.size(0) : 0);
      ctx.output_blob(i) = whole.slice(0, start, whole.size(0) - start);
    }
    for (const std::string& name : definition->inputs) inner->create_local(name).clear();
  }
};

struct CTCGreedyDecoder {
  static constexpr auto doc =
      "From scores of (time, batch, class): the length of each sequence of best classes without the blanks, class 0, "
      "and then all those sequences.";
  bool merge = true;

  void describe(Schema& s) {
    s.host_only().not_inferable().takes(Types<float>{}).input("scores").input("lengths").optional().of(Indices{});
    s.output("decoded_lengths")
        .view()
        .output("decoded")
        .view()
        .attribute("merge_repeated", merge, "count a run of one class once");
  }
  void run(const Tensor& scores, const Tensor* given, Tensor& lengths, Tensor& decoded) const {
    require(scores.rank() == 3 && scores.size(2) > 0, "the scores must be (time, batch, class)");
    if (given != nullptr) require_count(*given, scores.size(1), "the lengths");
    std::vector<int32_t> counts;
    std::vector<int32_t> classes;
    for (const int64_t steps :
         given != nullptr ? given->to_vector<int64_t>() : std::vector(scores.size(1), scores.size(0))) {
      require(steps >= 0 && steps <= scores.size(0), "length {} is out of range for {} steps", steps, scores.size(0));
      const size_t before = classes.size();
      for (int64_t step = 0, previous = 0; step < steps; ++step) {
        const float* const row = scores.raw<float>() + (step * scores.size(1) + std::ssize(counts)) * scores.size(2);
        const int64_t best = std::max_element(row, row + scores.size(2)) - row;
        if ((std::exchange(previous, best) != best || !merge) && best != 0)
          classes.push_back(static_cast<int32_t>(best));
      }
      counts.push_back(static_cast<int32_t>(classes.size() - before));
    }
    lengths = Tensor::of(counts);
    decoded = Tensor::of(classes);
  }
};

}  // namespace

void register_recurrent(Registry& registry) {
  registry.add<RecurrentNetwork>("RecurrentNetwork");
  registry.add<CTCGreedyDecoder>("CTCGreedyDecoder");
}

}  // namespace doppio::ops
