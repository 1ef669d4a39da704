#include "doppio/ops/registry.h"

#include "doppio/ops/families.h"

namespace doppio {

Registry& operators() {
  static Registry* const registry = [] {
    using namespace ops;
    auto* all = new Registry;
    for (const auto add :
         {register_affine, register_conversion, register_fused_layers, register_convolution, register_copies,     register_dropout,       register_elementwise, register_fills,
          register_gathers,     register_joins,      register_normalization, register_pooling,     register_products,
          register_reductions,  register_reshapes,   register_segments,      register_sums,        register_appends,
          register_checks,      register_collectors, register_control,       register_identities,  register_objects,
          register_padding,     register_sampling,   register_scatters,      register_slices,      register_tiles}) {
      add(*all);
    }
    all->end_built_ins();
    return all;
  }();
  return *registry;
}

}  // namespace doppio
