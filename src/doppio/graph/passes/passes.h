// Rewrites of a graph that keep its outputs' values, up to rounding. `optimize` runs them in this order.
#pragma once

#include "doppio/graph/graph.h"

namespace doppio::graph {

/// Computes an operator's outputs on the host.
using Evaluate = FunctionRef<std::vector<Blob>(const OperatorDef&, std::vector<Blob> inputs)>;

/// The graph's weights must be constants already, and its operators valid. Its constants end up on the device.
void optimize(Graph& graph, const Target& target, Evaluate evaluate);

/// Drops the pure operators, auxiliary outputs and constants that nothing needs.
void remove_dead_code(Graph& graph);
/// Computes the pure operators that read only constants. One that fails stays, to fail when it runs.
void fold_constants(Graph& graph, Evaluate evaluate);
/// Lets the readers of an operator that only passes its input on read that input.
void drop_identities(Graph& graph);
/// Turns Conv, FC and MatMul with constant float32 weights into FusedConv and FusedFC.
void find_layers(Graph& graph);
/// Folds SpatialBN, AffineChannel and Mul or Add by a constant into the layer before, or else into one AffineChannel.
void fold_affine(Graph& graph);
/// Moves a residual Sum or Add, and a Relu, into the layer before.
void fuse_epilogues(Graph& graph);
/// Moves an AffineChannel and its Relu into the pointwise convolution after them.
void fuse_prologues(Graph& graph);
/// Turns a Concat whose channels are then shuffled into one Interleave, which can be written in place.
void merge_shuffles(Graph& graph);
/// Gathers SparseLengthsSum operators that do not depend on each other into BatchedLookups.
void batch_lookups(Graph& graph);
/// Turns DistributeFpnProposals, each level's RoIAlign, their Concat and BatchPermutation into one PyramidRoIAlign.
void merge_pyramids(Graph& graph);
/// Gives the images between convolutions a multiple of `multiple` channels, by adding filters of zeros.
void pad_channels(Graph& graph, int64_t multiple);
/// Makes the layers, and the operators between them that lose nothing by it, work in a 16-bit dtype.
void narrow_layers(Graph& graph, DType dtype);
/// Converts to channels-last where an image enters the convolutions, and back where it leaves the graph.
void propagate_layouts(Graph& graph);
/// Pads the results of a detector's selections to their bounds, with their counts left on the device, and trims them
/// only where something needs their true size.
void keep_counts(Graph& graph);
/// Puts the layers' weights on the device in the form that its kernels read.
void pack_weights(Graph& graph, Device device);
/// Moves the constants that operators read on the device there.
void place_constants(Graph& graph, Device device);

}  // namespace doppio::graph
