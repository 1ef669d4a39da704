#include "doppio/tensor/produce.h"

#include <atomic>

#include "doppio/base/integers.h"
#include "doppio/base/parallel.h"
#include "doppio/tensor/copy.h"
#include "doppio/tensor/staging.h"
#include "doppio/tensor/stream_access.h"

namespace doppio {
namespace {

/// A thread takes a piece from its source to its tensor alone, so the work spreads across tensors of any size.
constexpr int64_t kPieceBytes = 2 * kMiB;

struct Piece {
  size_t index;
  int64_t first;
  int64_t count;
};

void produce_piece(const Production& production, const Piece& piece, Stream stream, Producer producer) {
  const Tensor target = production.tensor.reshape({-1}).slice(0, piece.first, piece.count);
  const int64_t width = item_size(production.source_dtype);
  const int64_t start = piece.first * width;
  const auto read = [&](std::byte* buffer, int64_t begin, int64_t end) { producer(piece.index, buffer, start + begin, start + end); };
  if (target.dtype() != production.source_dtype) {
    const Tensor values = Tensor::empty({piece.count}, production.source_dtype);
    read(values.raw(), 0, values.bytes());
    const StreamScope scope(stream);
    copy(target, values);
  } else if (stream.is_host()) {
    read(target.raw(), 0, target.bytes());
  } else {
    upload_staged({stream, target.raw(), target.bytes(), target.bytes()}, read);
  }
}

}  // namespace

void produce(std::span<const Production> productions, Producer producer) {
  if (productions.empty()) return;
  const Stream stream = Stream::current(productions[0].tensor.device());
  StreamAccess access(stream);
  std::vector<Piece> pieces;
  for (size_t i = 0; i < productions.size(); ++i) {
    access.writes(productions[i].tensor);
    const int64_t count = productions[i].tensor.count();
    const int64_t step = kPieceBytes / item_size(productions[i].source_dtype);
    for (int64_t first = 0; first < count; first += step) pieces.push_back({i, first, std::min(step, count - first)});
  }
  std::atomic<size_t> next = 0;
  parallel_workers(std::ssize(pieces), [&](int, int) {
    for (size_t i = next++; i < pieces.size(); i = next++) produce_piece(productions[pieces[i].index], pieces[i], stream, producer);
  });
  access.finish();
}

}  // namespace doppio
