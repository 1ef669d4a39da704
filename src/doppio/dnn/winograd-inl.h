// Winograd's F(4x4, 3x3) (Lavin and Gray 2016): 36 multiplications for a tile of 16 pixels, instead of 144.
// These are its three transforms along one axis, for the points 0, 1, -1, 2, -2 and infinity.
//
// Each instruction set compiles them in a namespace of its own, so there is no guard. That namespace must have the type
// Vector, scaled(factor, a) and scaled_plus(factor, a, b), and DOPPIO_TRANSFORM must hold their attributes.

#ifdef __CUDACC__
#define DOPPIO_UNROLL _Pragma("unroll")
#else
#define DOPPIO_UNROLL _Pragma("GCC unroll 6")
#endif

inline constexpr int kTile = 4;
inline constexpr int kPatch = 6;
inline constexpr int kPoints = kPatch * kPatch;

using Line = std::array<Vector, kPatch>;

DOPPIO_TRANSFORM Line transform_input(const Line& d) {
  const Vector even = scaled_plus(-4, d[2], d[4]);
  const Vector odd = scaled_plus(-4, d[1], d[3]);
  const Vector far_even = d[4] - d[2];
  const Vector far_odd = d[3] - d[1];
  return {scaled_plus(-4, d[2] - d[0], far_even),
          even + odd,
          even - odd,
          scaled_plus(2, far_odd, far_even),
          scaled_plus(-2, far_odd, far_even),
          scaled_plus(-4, far_odd, d[5] - d[3])};
}

/// Without each point's constant factor, which the output's transform applies once for all channels.
DOPPIO_TRANSFORM Line transform_weights(Vector g0, Vector g1, Vector g2) {
  const Vector even = g0 + g2;
  const Vector far_even = scaled_plus(4, g2, g0);
  return {g0, even + g1, even - g1, scaled_plus(2, g1, far_even), scaled_plus(-2, g1, far_even), g2};
}

DOPPIO_TRANSFORM std::array<Vector, kTile> transform_output(const Line& m) {
  const Vector even = scaled(-1.0F / 6, m[1] + m[2]);
  const Vector odd = scaled(-1.0F / 6, m[1] - m[2]);
  const Vector far_even = m[3] + m[4];
  const Vector far_odd = m[3] - m[4];
  return {scaled_plus(0.25F, m[0], scaled_plus(1.0F / 24, far_even, even)), scaled_plus(1.0F / 12, far_odd, odd),
          scaled_plus(1.0F / 6, far_even, even), scaled_plus(1.0F / 3, far_odd, odd) + m[5]};
}

/// Applies a transform along both axes of the patch `load(i, j)`, and calls `store(i, j, result)` with each result.
template <auto Transform, class Load, class Store>
DOPPIO_TRANSFORM void transform_patch(const Load& load, const Store& store) {
  using Result = decltype(Transform(Line()));
  constexpr int kSize = std::tuple_size_v<Result>;
  Result columns[kPatch];
  DOPPIO_UNROLL for (int j = 0; j < kPatch; ++j) {
    columns[j] = Transform({load(0, j), load(1, j), load(2, j), load(3, j), load(4, j), load(5, j)});
  }
  DOPPIO_UNROLL for (int i = 0; i < kSize; ++i) {
    const Result row =
        Transform({columns[0][i], columns[1][i], columns[2][i], columns[3][i], columns[4][i], columns[5][i]});
    DOPPIO_UNROLL for (int j = 0; j < kSize; ++j) store(i, j, row[j]);
  }
}
