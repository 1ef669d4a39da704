// The geometry of boxes. `one` is 1 where a box includes its last pixel, as legacy_plus_one says, and otherwise 0.
#pragma once

#include <cmath>

#include "doppio/base/attributes.h"

namespace doppio::ops {

inline constexpr float kRadiansPerDegree = 0.017453292519943295F;

// These keep a NaN in `value`, so that it shows in the result or fails the next test.
DOPPIO_HD inline float at_most(float value, float limit) { return value > limit ? limit : value; }
DOPPIO_HD inline float at_least(float value, float limit) { return value < limit ? limit : value; }

struct Point {
  float x, y;
};

/// How a network's outputs change a box, and how the result is kept inside the image.
struct BoxCoding {
  float weights[4] = {1, 1, 1, 1};
  float one = 1;
  bool bounds_angle = true;
  float lowest_angle = -90, highest_angle = 90;
  /// Rotated boxes that are turned by no more than this are clipped.
  float clipped_angle = 1;

  /// Moves and resizes a box along one axis.
  DOPPIO_HD void change(int axis, float& centre, float& size, const float* deltas) const {
    constexpr float kLargestGrowth = 4.1351666F;  // ln 62.5
    centre = deltas[axis] / weights[axis] * size + centre;
    size *= std::exp(at_most(deltas[axis + 2] / weights[axis + 2], kLargestGrowth));
  }
};

struct UprightBox {
  static constexpr int kSize = 4;
  /// x1, y1, x2, y2.
  float v[kSize];

  DOPPIO_HD float size(int axis, float one) const { return v[axis + 2] - v[axis] + one; }
  DOPPIO_HD float centre(int axis, float one) const { return v[axis] + 0.5F * size(axis, one); }
  DOPPIO_HD float area(float one) const { return size(0, one) * size(1, one); }
  DOPPIO_HD UprightBox moved(Point by) const { return {{v[0] + by.x, v[1] + by.y, v[2] + by.x, v[3] + by.y}}; }

  DOPPIO_HD UprightBox decoded(const float* deltas, const BoxCoding& coding) const {
    UprightBox box{};
    for (int axis = 0; axis < 2; ++axis) {
      float middle = centre(axis, coding.one);
      float length = size(axis, coding.one);
      coding.change(axis, middle, length, deltas);
      box.v[axis] = middle - 0.5F * length;
      box.v[axis + 2] = middle + 0.5F * length - coding.one;
    }
    return box;
  }

  DOPPIO_HD UprightBox clipped(Point image, const BoxCoding& coding) const {
    const auto inside = [&](float value, float extent) { return at_least(at_most(value, extent - coding.one), 0); };
    return {{inside(v[0], image.x), inside(v[1], image.y), inside(v[2], image.x), inside(v[3], image.y)}};
  }

  DOPPIO_HD float intersection(const UprightBox& other, float one) const {
    const auto shared = [&](int axis) {
      return at_least(at_most(v[axis + 2], other.v[axis + 2]) - at_least(v[axis], other.v[axis]) + one, 0);
    };
    return shared(0) * shared(1);
  }
};

/// A frame that is turned counter-clockwise in an image, whose y points down.
struct Turn {
  DOPPIO_HD explicit Turn(float degrees)
      : cosine(std::cos(degrees * kRadiansPerDegree)), sine(std::sin(degrees * kRadiansPerDegree)) {}
  DOPPIO_HD Turn(float cosine, float sine) : cosine(cosine), sine(sine) {}
  DOPPIO_HD Point outward(Point p) const { return {p.x * cosine + p.y * sine, p.y * cosine - p.x * sine}; }
  DOPPIO_HD Point inward(Point p) const { return {p.x * cosine - p.y * sine, p.y * cosine + p.x * sine}; }

  float cosine, sine;
};

/// A convex polygon, as a rectangle becomes when it is cut by the sides of another.
struct Polygon {
  /// Each cut adds one corner at most, unless rounding makes the outline waver.
  static constexpr int kRoom = 12;
  Point corners[kRoom];
  int count = 0;

  /// The part where `direction` . p <= `reach`.
  DOPPIO_HD Polygon cut(Point direction, float reach) const {
    Polygon part;
    const auto add = [&](Point p) {
      if (part.count < kRoom) part.corners[part.count++] = p;
    };
    for (int i = 0; i < count; ++i) {
      const Point from = corners[i];
      const Point to = corners[i + 1 < count ? i + 1 : 0];
      const float room_from = reach - direction.x * from.x - direction.y * from.y;
      const float room_to = reach - direction.x * to.x - direction.y * to.y;
      if (room_from >= 0) add(from);
      if ((room_from >= 0) == (room_to >= 0)) continue;
      const float share = room_from / (room_from - room_to);
      add({from.x + share * (to.x - from.x), from.y + share * (to.y - from.y)});
    }
    return part;
  }

  DOPPIO_HD float area() const {
    float doubled = 0;
    for (int i = 1; i + 1 < count; ++i) {
      doubled += (corners[i].x - corners[0].x) * (corners[i + 1].y - corners[0].y) -
                 (corners[i + 1].x - corners[0].x) * (corners[i].y - corners[0].y);
    }
    return std::abs(doubled) / 2;
  }
};

struct RotatedBox {
  static constexpr int kSize = 5;
  /// The centre's x and y, the width and height, and the angle in degrees.
  float v[kSize];

  DOPPIO_HD float size(int axis, float) const { return v[axis + 2]; }
  DOPPIO_HD float centre(int axis, float) const { return v[axis]; }
  DOPPIO_HD float area(float) const { return v[2] * v[3]; }
  DOPPIO_HD RotatedBox moved(Point by) const { return {{v[0] + by.x, v[1] + by.y, v[2], v[3], v[4]}}; }

  DOPPIO_HD RotatedBox decoded(const float* deltas, const BoxCoding& coding) const {
    RotatedBox box = *this;
    for (int axis = 0; axis < 2; ++axis) coding.change(axis, box.v[axis], box.v[axis + 2], deltas);
    float& angle = box.v[4] += deltas[4] / kRadiansPerDegree;
    const float period = coding.bounds_angle ? coding.highest_angle - coding.lowest_angle : 0;
    angle += angle < coding.lowest_angle ? period : angle > coding.highest_angle ? -period : 0;
    return box;
  }

  DOPPIO_HD RotatedBox clipped(Point image, const BoxCoding& coding) const {
    if (!(std::abs(v[4]) <= coding.clipped_angle)) return *this;
    const Point half{(v[2] - coding.one) / 2, (v[3] - coding.one) / 2};
    const UprightBox box =
        UprightBox{{v[0] - half.x, v[1] - half.y, v[0] + half.x, v[1] + half.y}}.clipped(image, coding);
    return {
        {(box.v[0] + box.v[2]) / 2, (box.v[1] + box.v[3]) / 2, box.size(0, coding.one), box.size(1, coding.one), v[4]}};
  }

  /// Cuts the other box by this one's sides, in this one's frame.
  DOPPIO_HD float intersection(const RotatedBox& other, float) const {
    const Point apart{other.v[0] - v[0], other.v[1] - v[1]};
    const float diagonals =
        std::sqrt(v[2] * v[2] + v[3] * v[3]) + std::sqrt(other.v[2] * other.v[2] + other.v[3] * other.v[3]);
    if (!(4 * (apart.x * apart.x + apart.y * apart.y) < diagonals * diagonals)) return 0;
    const Point middle = Turn(v[4]).inward(apart);
    const Turn turn(other.v[4] - v[4]);
    Polygon shared;
    for (; shared.count < 4; ++shared.count) {
      const Point corner = turn.outward(
          {(shared.count % 3 == 0 ? -0.5F : 0.5F) * other.v[2], (shared.count < 2 ? -0.5F : 0.5F) * other.v[3]});
      shared.corners[shared.count] = {middle.x + corner.x, middle.y + corner.y};
    }
    for (const float side : {-1.0F, 1.0F}) shared = shared.cut({side, 0}, v[2] / 2).cut({0, side}, v[3] / 2);
    return shared.area();
  }
};

template <class Box>
DOPPIO_HD Box load_box(const float* from, int64_t stride = 1) {
  Box box;
  for (int i = 0; i < Box::kSize; ++i) box.v[i] = from[i * stride];
  return box;
}

template <class Box>
DOPPIO_HD void store_box(float* to, const Box& box) {
  for (int i = 0; i < Box::kSize; ++i) to[i] = box.v[i];
}

/// Intersection over union. It is NaN for two boxes that have no area.
template <class Box>
DOPPIO_HD float overlap(const Box& a, const Box& b, float one) {
  const float shared = a.intersection(b, one);
  return shared / (a.area(one) + b.area(one) - shared);
}

/// Calls `body.operator()<Box>()`.
template <class Body>
void dispatch_box(bool rotated, const Body& body) {
  rotated ? body.template operator()<RotatedBox>() : body.template operator()<UprightBox>();
}

}  // namespace doppio::ops
