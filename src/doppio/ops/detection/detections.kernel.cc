#include "doppio/ops/detection/detections.kernel.h"

#include "doppio/ops/detection/ranked.h"
#include "doppio/ops/detection/suppression.h"

namespace doppio::ops {
using namespace kernels;
namespace {

// There is a list of boxes for each class of each image, leaving out the background.

/// Which rows each image has.
struct Images {
  const void* splits;
  bool float_splits;
  const int64_t* given_count;
  int64_t count, bound;

  DOPPIO_HD int64_t rows() const { return given_count != nullptr ? *given_count : bound; }
  DOPPIO_HD int64_t rows_of(int64_t image) const {
    if (splits == nullptr) return rows();
    return float_splits ? convert<int32_t>(static_cast<const float*>(splits)[image])
                        : static_cast<const int32_t*>(splits)[image];
  }
  DOPPIO_HD int64_t first_row(int64_t image) const {
    int64_t row = 0;
    for (int64_t i = 0; i < image; ++i) row += rows_of(i);
    return row;
  }
};

struct RankBoxes {
  Rank* ranks;
  const float* scores;
  Images images;
  int64_t classes;
  float least_score;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t list) const {
    const int64_t begin = images.first_row(list / classes);
    const int64_t end = begin + images.rows_of(list / classes);
    const float* const column = scores + list % classes;
    Rank* const out = ranks + list * images.bound;
    const int64_t pitch = classes + 1;
    const float least = least_score;
    team.each(images.bound, [&](int64_t row) {
      const float score = column[row * pitch];
      out[row] = row >= begin && row < end && score > least ? rank_of(score, row) : 0;
    });
  }
};

/// Soft suppression (Bodla et al. 2017) keeps the best box, and lowers the scores of those that it overlaps.
/// A team's member always meets the same candidates, so it needs no barrier.
template <class Box>
struct SuppressSoftly {
  Suppression lists;
  DetectionSettings settings;

  DOPPIO_HD float weight(float shared) const {
    if (settings.decay == DetectionSettings::Decay::Gaussian) return std::exp(-shared * shared / settings.sigma);
    return shared > lists.threshold ? 1 - shared : 1;
  }

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t list) const {
    Rank* const ranks = lists.candidates + list * lists.length;
    Rank* const kept = lists.kept + list * lists.most_kept;
    const float* const boxes = lists.boxes_of(list);
    const int64_t count = team.sum(lists.length, [&](int64_t i) { return int64_t{ranks[i] != 0}; });
    int64_t done = 0;
    for (; done < lists.most_kept; ++done) {
      const Rank best = team.max(count, [&](int64_t i) { return ranks[i]; });
      if (best == 0) break;
      team.once([&] { kept[done] = best; });
      const Box box = lists.box<Box>(boxes, best);
      team.each(count, [&](int64_t i) {
        if (ranks[i] == 0) return;
        const float score = score_of(ranks[i]) * weight(overlap(box, lists.box<Box>(boxes, ranks[i]), lists.one));
        ranks[i] = ranks[i] != best && score >= settings.least_soft_score ? rank_of(score, index_of(ranks[i])) : 0;
      });
    }
    team.each(lists.most_kept - done, [&](int64_t i) { kept[done + i] = 0; });
  }
};

/// A kept box's rank among all those of its image.
struct RankInImage {
  Rank* ranks;
  const Rank* kept;
  int64_t per_image;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t image) const {
    team.each(per_image, [&](int64_t i) {
      const Rank rank = kept[image * per_image + i];
      ranks[image * per_image + i] = rank != 0 ? rank_of(score_of(rank), i) : 0;
    });
  }
};

struct AmongTheBest {
  const Rank *in_image, *best;
  int64_t classes, most;

  DOPPIO_HD int64_t operator()(int64_t list, const Rank*, int64_t length) const {
    const Rank last = best[(list / classes + 1) * most - 1];
    return count_above(in_image + list * length, length, last != 0 ? last - 1 : 0);
  }
};

struct WriteDetection {
  float *scores, *boxes, *labels;
  int32_t* keeps;
  Suppression lists;
  Images images;
  int64_t first_label;

  DOPPIO_HD void operator()(int64_t row, int64_t list, Rank rank) const {
    const int64_t box_size = lists.rotated ? RotatedBox::kSize : UprightBox::kSize;
    const bool real = rank != 0;
    scores[row] = real ? score_of(rank) : 0;
    labels[row] = real ? static_cast<float>(first_label + list % lists.classes) : 0;
    for (int64_t i = 0; i < box_size; ++i)
      boxes[row * box_size + i] = real ? lists.boxes_of(list)[index_of(rank) * lists.row_pitch + i] : 0;
    if (keeps != nullptr)
      keeps[row] = real ? static_cast<int32_t>(index_of(rank) - images.first_row(list / lists.classes)) : 0;
  }
};

/// Writes the counts of one class of one image, and checks the given splits. The last item only checks their sum.
struct Summarize {
  float* splits;
  int32_t* sizes;
  const int64_t* offsets;
  Images images;
  int64_t classes;
  Fault* fault;

  DOPPIO_HD void operator()(int64_t item) const {
    const int64_t image = item / (classes + 1);
    const int64_t label = item % (classes + 1);
    if (image == images.count) {
      if (images.first_row(image) != images.rows())
        fault->report(Fault::LengthsTotal, images.first_row(image), images.rows());
      return;
    }
    const int64_t* const own = offsets + image * classes;
    if (sizes != nullptr) sizes[item] = label == 0 ? 0 : static_cast<int32_t>(own[label] - own[label - 1]);
    if (label > 0) return;
    if (splits != nullptr) splits[image] = static_cast<float>(own[classes] - own[0]);
    if (images.rows_of(image) < 0) fault->report(Fault::Length, images.rows_of(image), images.rows());
  }
};

}  // namespace

template <class B>
void DetectKernel::operator()(B on) const {
  const Images images{splits ? splits->raw() : nullptr, splits && splits->dtype() == DType::Float32, given_count,
                      splits ? splits->count() : 1, scores.size(0)};
  const int64_t classes = scores.size(1) - 1;
  const int64_t box_size = settings.rotated ? RotatedBox::kSize : UprightBox::kSize;
  const int64_t skipped = settings.inputs_have_background ? 1 : 0;
  const int64_t most = settings.most_per_image;
  const Ranks all(on.stream(), images.count * classes, images.bound);
  const Ranks sorted(on.stream(), all.size(0), images.bound);
  const Ranks kept(on.stream(), all.size(0), most > 0 ? std::min(most, images.bound) : images.bound);
  for_each_row(on, all.size(0), images.bound,
               RankBoxes{all.data(), scores.raw<float>() + skipped, images, classes, settings.least_score});
  keep_largest(on, sorted, all);

  const int64_t class_pitch = settings.shared_boxes ? 0 : box_size;
  const Suppression lists{kept.data(),      sorted.data(), all.size(0),
                          images.bound,     kept.size(1),  boxes.raw<float>() + skipped * class_pitch,
                          boxes.size(1),    classes,       class_pitch,
                          settings.rotated, settings.one,  settings.threshold};
  if (settings.soft) {
    dispatch_box(settings.rotated, [&]<class Box>() {
      for_each_row(on, lists.lists, lists.length, SuppressSoftly<Box>{lists, settings});
    });
  } else {
    suppress(on, lists);
  }

  const auto wanted = [&]<class T>(size_t index, T) {
    return index < outputs.size() ? outputs[index].raw<T>() : nullptr;
  };
  const WriteDetection write{wanted(0, 0.0F),
                             wanted(1, 0.0F),
                             wanted(2, 0.0F),
                             wanted(4, int32_t{}),
                             lists,
                             images,
                             settings.outputs_have_background ? 1 : 0};
  const auto summarize = [&](const int64_t* offsets) {
    if (splits || outputs.size() > 3)
      for_each(on, images.count * (classes + 1) + 1,
               Summarize{wanted(3, 0.0F), wanted(5, int32_t{}), offsets, images, classes, fault});
  };
  const int64_t per_image = classes * kept.size(1);
  if (most <= 0 || most >= per_image)
    return join_lists(on, kept, outputs[0].count(), count, EveryRank{}, write, summarize);
  const Ranks in_image(on.stream(), images.count, per_image);
  const Ranks best(on.stream(), images.count, most);
  for_each_row(on, images.count, per_image, RankInImage{in_image.data(), kept.data(), per_image});
  keep_largest(on, best, in_image);
  join_lists(on, kept, outputs[0].count(), count, AmongTheBest{in_image.data(), best.data(), classes, most}, write,
             summarize);
}
template void DetectKernel::operator()(Backend) const;

}  // namespace doppio::ops
