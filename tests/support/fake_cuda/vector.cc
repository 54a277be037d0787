// The vector stage's kernels under the fake driver: their own arithmetic, on one thread.
#include <algorithm>

#include "hal/cuda/vector/kernels.h"
#include "tests/support/fake_cuda/state.h"

namespace fake_cuda {
namespace {

template <class T> void Follow(CUcontext context, T *&pointer, int64_t count, const char *what) {
  if (pointer) {
    pointer = static_cast<T *>(Reach(context, pointer, 0, count * int64_t{sizeof(T)}, what));
  }
}

void Follow(CUcontext context, hal_strided &array, const int32_t (&size)[3]) {
  if (array.data) {
    array.data = Strided(context, array.data, {size[0], size[1], size[2]}, array.stride,
                         array.type == CONE_UINT16 ? 2 : 4, "a strided array");
  }
}

hal_step OnHost(CUcontext context, hal_step step) {
  const int64_t area = int64_t{step.size[0]} * step.size[1];
  Follow(context, step.planes, step.size[2], "the list of planes");
  const int64_t planes =
      step.planes ? *std::max_element(step.planes, step.planes + step.size[2]) + 1 : step.size[2];
  for (float **array : {&step.x, &step.y, &step.g, &step.r}) {
    Follow(context, *array, area * step.size[2], "a solver's array");
  }
  Follow(context, step.mask, area * step.size[2], "the mask");
  Follow(context, step.divisor, area * step.size[2], "the divisor");
  Follow(context, step.data, area * planes, "the data");
  Follow(context, step.weights, area * planes, "the weights");
  Follow(context, step.from, step.size);
  Follow(context, step.to, step.size);
  return step;
}

#define LIST_ELEMENT(NAME, name) cone_hal_step_##name,
constexpr hal_terms (*kElements[])(const hal_step *, hal_place) = {HAL_STEPS(LIST_ELEMENT)};

void Run(CUcontext context, hal_cuda_vector_parameters job) {
  const hal_step step = OnHost(context, job.step);
  Follow(context, job.shares, job.blocks, "the sums");
  std::fill_n(job.shares, job.blocks, hal_terms{});
  for (int64_t number = 0; number < cone_hal_piece_count(&step); ++number) {
    const hal_piece piece = cone_hal_piece(&step, number);
    for (uint32_t k = piece.first; k < piece.first + piece.count; ++k) {
      cone_hal_add_terms(&job.shares[number % job.blocks],
                         kElements[step.kind](&step, cone_hal_place(&step, piece.plane, k)));
    }
  }
}

} // namespace

std::function<void()> BindVectorKernel(const void *parameters, CUcontext context) {
  return [context, job = *static_cast<const hal_cuda_vector_parameters *>(parameters)] {
    Run(context, job);
  };
}

} // namespace fake_cuda
