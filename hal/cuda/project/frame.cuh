// One view's rays as a tile sees them. Everything is relative to the tile and to a ray near its
// centre, so float32 is precise at any distance from the source.
#ifndef HAL_CUDA_PROJECT_FRAME_CUH
#define HAL_CUDA_PROJECT_FRAME_CUH

#include "hal/cuda/project/items.cuh"

namespace conebeam::cuda {

// A box of the volume, and the block that it is cut from.
struct RayTile {
  int32_t corner[3]; // in the block
  int32_t first[3], size[3];
};

constexpr int kNoCommonAxis = 2;

struct alignas(16) RayFrame {
  float point[3], direction[3];    // of the central ray, at the tile
  float across[3], along[3];       // from one pixel to the next
  float spread, fan;               // how much of such a move `point` and `direction` make
  float centre[2];                 // the central ray's pixel, counted from the shadow's first
  int32_t first[2], columns, rows; // the shadow, in the block of pixels
  int16_t walks;  // nonzero: a ray may end in the tile, or pass it so far away that its place wraps
  int16_t main;   // x or y, if that is every ray's main axis and the rays need no other care
  float reach[2]; // of the rays, in directions from `point`
  float crowding;
  float tangent[3], normal[3], turn[2]; // of a cylinder; the last is the angle a column and a row
};

static_assert(sizeof(RayFrame) <= HAL_CUDA_RAY_FRAME_BYTES);

struct TileRay {
  float point[3], direction[3];
};

// The ray of the pixel that is (i, j) from the central one.
RAY_INLINE TileRay RayOf(const RayFrame &frame, bool curved, float i, float j) {
  float move[3];
  for (int m = 0; m < 3; ++m) {
    move[m] = i * frame.across[m] + j * frame.along[m];
  }
  if (curved) {
    const float angle = i * frame.turn[0] + j * frame.turn[1];
    // Of half the angle. The series is exact in float32 up to a quarter turn, and is shorter than
    // the library's code for any angle.
    const float h = angle / 2, s = h * h;
    const float sine =
        h + h * s * (-1.0F / 6 + s * (1.0F / 120 + s * (-1.0F / 5040 + s * (1.0F / 362880))));
    const float cosine = 1 + s * (-0.5F + s * (1.0F / 24 + s * (-1.0F / 720 + s * (1.0F / 40320))));
    for (int m = 0; m < 3; ++m) {
      move[m] += (2 * sine * cosine - angle) * frame.tangent[m] + 2 * sine * sine * frame.normal[m];
    }
  }
  TileRay ray;
  for (int m = 0; m < 3; ++m) {
    ray.point[m] = frame.point[m] + frame.spread * move[m];
    ray.direction[m] = frame.direction[m] + frame.fan * move[m];
  }
  return ray;
}

// Sets `walks` and `main` from the shadow's corners. On a flat detector, the rays that share a main
// axis and its sign form a convex set.
RAY_INLINE void Classify(const hal_beam &beam, bool has_ends, RayFrame &frame) {
  constexpr float kNearest = -60, kFurthest = 96;
  int common = -1;
  bool walks = has_ends;
  for (int corner = 0; corner < 4; ++corner) {
    const auto i = static_cast<float>(corner & 1 ? frame.columns - 1 : 0) - frame.centre[0];
    const auto j = static_cast<float>(corner & 2 ? frame.rows - 1 : 0) - frame.centre[1];
    const TileRay ray = RayOf(frame, beam.curved, i, j);
    const float *d = ray.direction;
    const int main = cone_hal_main_axis(&beam, d[0], d[1], d[2]);
    const int signed_main = 2 * main + ((main ? d[1] : d[0]) < 0);
    common = corner == 0 || signed_main == common ? signed_main : 2 * kNoCommonAxis;
    for (const float place : ray.point) {
      walks |= !(place > kNearest && place < kFurthest);
    }
  }
  frame.walks = static_cast<int16_t>(walks);
  frame.main = static_cast<int16_t>(beam.curved || walks ? kNoCommonAxis : common / 2);
}

RAY_APART void MakeFrame(const ProjectJob &all, const RayTile &tile, int view, RayFrame &frame) {
  const hal_rays *rays = &all.job.rays[view];
  const hal_block &pixels = all.job.pixels;
  const hal_shadow shadow = cone_hal_shadow(&all.beam, rays, tile.first, tile.size, 1, 0);
  const int32_t above = shadow.rows.first - pixels.first[1], below = above + shadow.rows.count;
  frame.first[0] = shadow.columns.first;
  frame.first[1] = above > 0 ? above : 0;
  frame.rows = (below < pixels.size[1] ? below : pixels.size[1]) - frame.first[1];
  frame.columns = frame.rows > 0 ? shadow.columns.count : 0;
  frame.crowding = frame.columns ? shadow.crowding : 0;
  // The centre does not depend on the band, so neither does a ray's rounding.
  const int32_t column = shadow.columns.count / 2, row = shadow.rows.count / 2;
  frame.centre[0] = static_cast<float>(column);
  frame.centre[1] = static_cast<float>(above + row - frame.first[1]);
  const hal_ray ray =
      cone_hal_ray(&all.beam, rays, shadow.columns.first + column, shadow.rows.first + row);
  double towards = 0, square = 0;
  for (int m = 0; m < 3; ++m) {
    towards += (tile.first[m] + 0.5 * tile.size[m] - ray.pixel[m]) * ray.direction[m];
    square += ray.direction[m] * ray.direction[m];
  }
  const double t = 1 + towards / square;
  frame.spread = all.beam.parallel ? 1 : static_cast<float>(t);
  frame.fan = all.beam.parallel ? 0 : 1;
  for (int m = 0; m < 3; ++m) {
    frame.point[m] = static_cast<float>(ray.pixel[m] + (t - 1) * ray.direction[m] - tile.first[m]);
    frame.direction[m] = static_cast<float>(ray.direction[m]);
    frame.across[m] = static_cast<float>(ray.across[m]);
    frame.along[m] = static_cast<float>(ray.along[m]);
    frame.tangent[m] = static_cast<float>(ray.tangent[m]);
    frame.normal[m] = static_cast<float>(ray.normal[m]);
  }
  for (int n = 0; n < 2; ++n) {
    frame.reach[n] = static_cast<float>(rays->reach[n] - t);
    frame.turn[n] = static_cast<float>(rays->cylinder.angle[1 + n]);
  }
  Classify(all.beam, shadow.has_ends, frame);
}

} // namespace conebeam::cuda

#endif
