#include "doppio/ops/detection/proposals.kernel.h"

#include "doppio/device/scratch.h"
#include "doppio/kernels/primitives.h"
#include "doppio/ops/detection/ranked.h"
#include "doppio/ops/detection/suppression.h"
#include "doppio/ops/maps.h"

namespace doppio::ops {
using namespace kernels;
namespace {

struct RankAnchors {
  Rank* ranks;
  Maps<const float> scores;
  int64_t anchors, height, width;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t line) const {
    const float* first = scores.at(line / height / anchors, line / height % anchors, line % height, 0);
    const int64_t index = line % (anchors * height) * width;
    team.each(width, [&](int64_t x) { ranks[line * width + x] = rank_of(first[x * scores.x_stride], index + x); });
  }
};

/// Replaces a rank's index by the row of its box, or the rank by zero if the box is too small or outside.
template <class Box>
struct DecodeAnchor {
  Rank* ranks;
  float* boxes;
  Maps<const float> deltas;
  const float *anchors, *image_info;
  int64_t per_image, height, width;
  BoxCoding coding;
  float stride, least_size;

  DOPPIO_HD void operator()(int64_t row) const {
    const int64_t image = row / per_image;
    const int64_t index = index_of(ranks[row]);
    const int64_t x = index % width;
    const int64_t y = index / width % height;
    const int64_t anchor = index / width / height;
    const Point size{image_info[3 * image + 1], image_info[3 * image]};
    const Box changes = load_box<Box>(deltas.at(image, anchor * Box::kSize, y, x), deltas.channel_stride);
    const Box box = load_box<Box>(anchors + anchor * Box::kSize)
                        .moved({static_cast<float>(x) * stride, static_cast<float>(y) * stride})
                        .decoded(changes.v, coding)
                        .clipped({std::trunc(size.x), std::trunc(size.y)}, coding);
    const float least = least_size * image_info[3 * image + 2];
    const bool usable = box.size(0, coding.one) >= least && box.size(1, coding.one) >= least &&
                        box.centre(0, coding.one) < size.x && box.centre(1, coding.one) < size.y;
    store_box(boxes + row * Box::kSize, box);
    ranks[row] = usable ? rank_of(score_of(ranks[row]), row) : 0;
  }
};

/// Padding has the image -1.
struct WriteProposal {
  float *regions, *scores;
  const float* boxes;
  int64_t box_size;

  DOPPIO_HD void operator()(int64_t row, int64_t image, Rank rank) const {
    float* const region = regions + row * (1 + box_size);
    region[0] = static_cast<float>(image);
    for (int64_t i = 0; i < box_size; ++i) region[1 + i] = rank != 0 ? boxes[index_of(rank) * box_size + i] : 0;
    scores[row] = rank != 0 ? score_of(rank) : 0;
  }
};

template <class Box>
struct TransformBoxes {
  float* boxes;
  Regions regions;
  const float *deltas, *image_info;
  int64_t images, classes;
  BoxCoding coding;
  bool scales_back;
  Fault* fault;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const int64_t image = regions.image(row, images, fault);
    float* const out = boxes + row * classes * Box::kSize;
    if (image < 0) return team.each(classes * Box::kSize, [&](int64_t i) { out[i] = 0; });
    const float scale = image_info[3 * image + 2];
    const Point size{std::trunc(image_info[3 * image + 1] / scale + 0.5F),
                     std::trunc(image_info[3 * image] / scale + 0.5F)};
    Box region = regions.box<Box>(row);
    for (int i = 0; i < 4; ++i) region.v[i] /= scale;
    const float factor = scales_back ? scale : 1;
    const BoxCoding own_coding = coding;
    const float* const changes = deltas + row * classes * Box::kSize;
    team.each(classes, [&](int64_t k) {
      Box box = region.decoded(changes + k * Box::kSize, own_coding).clipped(size, own_coding);
      for (int i = 0; i < 4; ++i) box.v[i] *= factor;
      store_box(out + k * Box::kSize, box);
    });
  }
};

struct CountRegions {
  float* splits;
  Regions regions;
  int64_t images;
  Fault* fault;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t image) const {
    const int64_t count =
        team.sum(regions.bound, [&](int64_t row) { return int64_t{regions.image(row, images, fault) == image}; });
    team.once([&] { splits[image] = static_cast<float>(count); });
  }
};

}  // namespace

template <class B>
void ProposeKernel::operator()(B on) const {
  const int64_t images = scores.size(0);
  const int64_t box_size = anchors.size(1);
  const Ranks all(on.stream(), images, scores.shape().from(1).product());
  const Ranks best(on.stream(), images, candidates);
  const Ranks kept(on.stream(), images, images == 0 ? 0 : regions.size(0) / images);
  const Scratch boxes(on.stream(), best.count() * box_size * int64_t{sizeof(float)});
  for_each_row(on, scores.shape().first(3).product(), scores.size(3),
               RankAnchors{all.data(), Maps<const float>(scores), scores.size(1), scores.size(2), scores.size(3)});
  keep_largest(on, best, all);
  dispatch_box(box_size == RotatedBox::kSize, [&]<class Box>() {
    for_each(on, best.count(),
             DecodeAnchor<Box>{best.data(), boxes.data<float>(), Maps<const float>(deltas), anchors.raw<float>(),
                               image_info.raw<float>(), candidates, scores.size(2), scores.size(3), coding, stride,
                               least_size});
  });
  suppress(on, {kept.data(), best.data(), images, candidates, kept.size(1), boxes.data<float>(), box_size, 1, 0,
                box_size == RotatedBox::kSize, coding.one, threshold});
  join_lists(on, kept, regions.size(0), count, EveryRank{},
             WriteProposal{regions.raw<float>(), region_scores.raw<float>(), boxes.data<float>(), box_size});
}
template void ProposeKernel::operator()(Backend) const;

template <class B>
void TransformBoxesKernel::operator()(B on) const {
  const int64_t images = image_info.size(0);
  dispatch_box(rotated, [&]<class Box>() {
    for_each_row(on, regions.bound, deltas.size(1) / Box::kSize,
                 TransformBoxes<Box>{boxes.raw<float>(), regions, deltas.raw<float>(), image_info.raw<float>(), images,
                                     deltas.size(1) / Box::kSize, coding, scales_back, fault});
  });
  if (splits) for_each_row(on, images, regions.bound, CountRegions{splits->raw<float>(), regions, images, fault});
}
template void TransformBoxesKernel::operator()(Backend) const;

}  // namespace doppio::ops
