// One step of the transpose of FDK, with a thread for each pixel. hal/transpose.h has the formulas.
#include "hal/transpose.h"

extern "C" __global__ void cone_transpose_step(const __grid_constant__ hal_transposition job) {
  const int64_t items = cone_hal_transpose_items(&job);
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < items;
       item += threads) {
    cone_hal_transpose_item(&job, item);
  }
}
