#include "doppio/dnn/cpu/onednn.h"

#include <oneapi/dnnl/dnnl.hpp>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/base/lru_cache.h"
#include "doppio/base/parallel.h"
#include "doppio/device/scratch.h"

namespace doppio::dnn::onednn {
namespace {

using dnnl::memory;
constexpr auto kFloat = memory::data_type::f32;

const dnnl::engine& engine() {
  static const auto* const instance = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *instance;
}

memory::dims dims_of(const Dims& dims) { return {dims.begin(), dims.end()}; }
memory::desc describe(const View& view) { return {dims_of(view.shape()), kFloat, dims_of(view.strides())}; }

/// With scratch memory from the caller, one primitive can run on several threads at once.
dnnl::primitive_attr attributes() {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  result.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return result;
}

class Primitive {
 public:
  explicit Primitive(const dnnl::primitive_desc_base& description)
      : description_(description), primitive_(description.get()) {}

  memory::desc layout(int argument) const { return description_.query_md(dnnl::query::exec_arg_md, argument); }

  void run(std::initializer_list<std::pair<int, void*>> addresses) const {
    std::unordered_map<int, memory> arguments;
    for (const auto& [argument, address] : addresses) {
      if (address != nullptr) arguments.emplace(argument, memory(layout(argument), engine(), address));
    }
    std::optional<Scratch> scratch;
    if (const memory::desc needed = description_.scratchpad_desc(); needed.get_size() > 0) {
      scratch.emplace(Stream(), needed.get_size());
      arguments.emplace(DNNL_ARG_SCRATCHPAD, memory(needed, engine(), scratch->data()));
    }
    primitive_.execute(dnnl::stream(engine()), arguments);
  }

 private:
  dnnl::primitive_desc_base description_;
  dnnl::primitive primitive_;
};

/// A primitive is made for a number of threads, so that is part of its key.
template <class Describe>
std::shared_ptr<const Primitive> prepared(CacheKey key, dnnl::primitive::kind kind, const Describe& describe) {
  static auto* const cache = new LruCache<CacheKey, Primitive>(kCachedPrimitives);
  return cache->get(std::move(key) << static_cast<int64_t>(kind) << num_threads(), [&] {
    try {
      return std::make_shared<Primitive>(describe());
    } catch (const dnnl::error& error) {
      if (error.status == dnnl_out_of_memory) throw OutOfMemory("oneDNN is out of host memory");
      fail("oneDNN: {}", error.what());
    }
  });
}

View grouped(const View& weights, int64_t groups) {
  return groups == 1 ? weights : weights.unflatten(0, {groups, weights.size(0) / groups});
}

dnnl::primitive_desc describe_convolution(const Convolution& problem, const View& weights) {
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const Window& window = problem.window;
  memory::dims gaps = dims_of(window.dilation);
  for (int64_t& gap : gaps) --gap;
  const memory::dims stride = dims_of(window.stride), begin = dims_of(window.pad_begin), end = dims_of(window.pad_end);
  const memory::desc x = describe(problem.x), y = describe(problem.y);
  const memory::desc packed(dims_of(weights.shape()), kFloat, memory::format_tag::any);
  dnnl::convolution_forward::primitive_desc forward(
      engine(), problem.pass == Pass::Forward ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training,
      kDirect, x, packed, problem.epilogue.bias ? describe(*problem.epilogue.bias) : memory::desc(), y, stride, gaps,
      begin, end, attributes());
  if (problem.pass == Pass::Forward) return forward;
  if (problem.pass == Pass::InputGradient) {
    return dnnl::convolution_backward_data::primitive_desc(engine(), kDirect, x, packed, y, stride, gaps, begin, end,
                                                           forward, attributes());
  }
  return dnnl::convolution_backward_weights::primitive_desc(engine(), kDirect, x, packed, y, stride, gaps, begin, end,
                                                            forward, attributes());
}

std::shared_ptr<const Primitive> prepared_convolution(const Convolution& problem, const View& weights) {
  return prepared(problem.key() << weights, dnnl::primitive::kind::convolution,
                  [&] { return describe_convolution(problem, weights); });
}

void reorder(memory to, memory from) { dnnl::reorder(from, to).execute(dnnl::stream(engine()), from, to); }

/// Names a packed layout, which many input sizes share.
CacheKey packing_key(const View& weights, const memory::desc& layout) {
  return CacheKey() << address_of(weights.raw()) << weights << Dims(layout.get_strides())
                    << Dims(layout.get_inner_blks()) << Dims(layout.get_inner_idxs()) << Dims(layout.get_padded_dims());
}

}  // namespace

void convolve(const Convolution& problem, const View& filters, Storage* keeper) {
  const View weights = grouped(filters, problem.groups());
  const ThreadLimitScope threads;
  const auto primitive = prepared_convolution(problem, weights);
  const memory::desc layout = primitive->layout(DNNL_ARG_WEIGHTS);
  const auto pack = [&]() -> std::shared_ptr<const void> {
    auto packed = std::make_shared<Storage>(Device::cpu(), DType::UInt8, layout.get_size());
    reorder({layout, engine(), packed->data()}, {describe(weights), engine(), weights.raw()});
    return packed;
  };
  const auto packed = std::static_pointer_cast<const Storage>(
      keeper != nullptr ? keeper->derived(packing_key(weights, layout), pack) : pack());
  primitive->run({{DNNL_ARG_SRC, problem.x.raw()},
                  {DNNL_ARG_WEIGHTS, packed->data()},
                  {DNNL_ARG_BIAS, problem.epilogue.bias ? problem.epilogue.bias->raw() : nullptr},
                  {DNNL_ARG_DST, problem.y.raw()}});
}

void differentiate(const Convolution& problem, const View& filters) {
  const View weights = grouped(filters, problem.groups());
  const ThreadLimitScope threads;
  const auto primitive = prepared_convolution(problem, weights);
  const bool of_input = problem.pass == Pass::InputGradient;
  const int argument = of_input ? DNNL_ARG_WEIGHTS : DNNL_ARG_DIFF_WEIGHTS;
  const Scratch scratch(Stream(), static_cast<int64_t>(primitive->layout(argument).get_size()));
  const memory packed(primitive->layout(argument), engine(), scratch.data());
  const memory plain(describe(weights), engine(), weights.raw());
  if (of_input) reorder(packed, plain);
  primitive->run({{of_input ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, problem.x.raw()},
                  {argument, scratch.data()},
                  {DNNL_ARG_DIFF_DST, problem.y.raw()}});
  if (!of_input) reorder(plain, packed);
}

void matmul(const Product& problem) {
  const ThreadLimitScope threads;
  const auto primitive = prepared(problem.key(), dnnl::primitive::kind::matmul, [&] {
    const memory::desc bias =
        problem.epilogue.bias ? describe(View(nullptr, DType::Float32, {1, 1, problem.c.size(2)})) : memory::desc();
    return dnnl::matmul::primitive_desc(engine(), describe(problem.a), describe(problem.b), bias, describe(problem.c),
                                        attributes());
  });
  primitive->run({{DNNL_ARG_SRC, problem.a.raw()},
                  {DNNL_ARG_WEIGHTS, problem.b.raw()},
                  {DNNL_ARG_BIAS, problem.epilogue.bias ? problem.epilogue.bias->raw() : nullptr},
                  {DNNL_ARG_DST, problem.c.raw()}});
}

}  // namespace doppio::dnn::onednn
