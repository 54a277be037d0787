/* Decides where a job runs, and allocates it there. It tries, in this order: the arrays on the GPU;
 * the arrays on the host, with the projector streaming through the GPU; and, under auto, all on the
 * CPU. In each place it sizes the staging buffers, keeps SART's divisors if there is ample room,
 * and leaves the rest of the budgets to the operators.
 */
#include <inttypes.h>
#include <stdio.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/engine/plan.h"
#include "recon/fdk/settings.h"
#include "recon/solvers/solver.h"

#define MEBIBYTE (1024.0 * 1024.0)
/* Shares of a budget: the most for arrays on a GPU, whose operators need room for their batches,
 * and the most for arrays with all of SART's divisors, which only save time. */
#define ARRAYS_SHARE 0.875
#define DIVISORS_SHARE 0.5

enum {
  MOST_KEPT_DIVISORS = 32,
  MOST_READERS = 16,
  STAGED_FLOATS = 2 << 20, /* that make a copy to a GPU as fast as a longer one */
  BUFFERS_IN_BUDGET = 64   /* so many staging buffers would fill the host's budget */
};

static int has_weights(const cone_solver *solver) {
  return solver->settings.weighting != CONE_WEIGHTING_NONE || solver->report.displaced_detector;
}

/* In double, since a job that is far too large would overflow integers. */
static double floats_of(const cone_solver *solver, cone_array_name name) {
  const int cg = solver->iteration == &cone_cg_iteration;
  const int sart = solver->iteration == &cone_sart_iteration;
  const int runs_sart = sart || solver->report.start == CONE_START_SART;
  const double voxels = (double)cone_solver_voxels(solver);
  const double band = (double)cone_solver_band_pixels(solver);
  const double floats[CONE_ARRAY_COUNT] = {
      [CONE_ARRAY_X] = voxels,
      [CONE_ARRAY_G] = voxels,
      [CONE_ARRAY_Y] = sart ? 0 : voxels,
      [CONE_ARRAY_R] = cg ? voxels : 0,
      [CONE_ARRAY_BEFORE] = solver->subsets.count > 1 ? voxels : 0,
      [CONE_ARRAY_DIVISORS] = cg && !runs_sart ? 0 : voxels * (double)solver->space.divisor_count,
      [CONE_ARRAY_MASK] = solver->settings.masked ? voxels : 0,
      [CONE_ARRAY_DATA] = band * (double)solver->view_count,
      [CONE_ARRAY_WEIGHTS] = has_weights(solver) ? band * (double)solver->view_count : 0,
      [CONE_ARRAY_LENGTHS] = runs_sart ? band * (double)solver->subsets.view_count : 0,
      [CONE_ARRAY_RAYS] = band * (double)solver->subsets.most_views};
  return floats[name];
}

static int64_t array_bytes(const cone_solver *solver) {
  double floats = 0;
  for (int name = 0; name < CONE_ARRAY_COUNT; ++name) {
    floats += floats_of(solver, name);
  }
  return (int64_t)floats * (int64_t)sizeof(float) +
         solver->subsets.view_count * (int64_t)sizeof(int64_t);
}

/* Sizes the buffers that data come and go through, and counts them with the vector stages. */
static hal_needs plan_buffers(cone_solver *solver, const cone_placement *place) {
  cone_workspace *space = &solver->space;
  const int64_t view = solver->detector.size[0] * solver->detector.size[1];
  const int64_t plane = solver->extent.grid.size[0] * solver->extent.grid.size[1];
  const int64_t readers = cone_min(solver->settings.threads, MOST_READERS);
  const int64_t room = cone_min(place->budgets.host, place->budgets.device) / BUFFERS_IN_BUDGET /
                       (int64_t)sizeof(float);
  const int64_t useful = cone_max(view * solver->view_count, cone_solver_voxels(solver));
  space->scratch_floats = cone_max(view, plane);
  space->staged_floats =
      cone_max(cone_min(cone_min(cone_max(readers * view, STAGED_FLOATS), useful), room),
               space->scratch_floats);
  space->reader_count = (int32_t)cone_min(readers, space->staged_floats / space->scratch_floats);

  const int64_t staged = space->staged_floats * (int64_t)sizeof(float);
  const int64_t scratch = 3 * space->scratch_floats * space->reader_count * (int64_t)sizeof(float);
  hal_needs needs = cone_hal_cpu.vector->needs();
  needs.host += solver->record_bytes + staged * (1 + has_weights(solver)) + scratch;
  if (space->gpu.device) {
    const hal_needs stage = space->gpu.device->backend->vector->needs();
    needs.host += stage.host;
    needs.device += stage.device + staged;
  }
  return needs;
}

static cone_status does_not_fit(const cone_solver *solver, int on_device, int64_t bytes,
                                int64_t budget, cone_error *error) {
  const int64_t *size = solver->extent.grid.size;
  const int64_t *asked = solver->grid.size;
  const int grown = cone_solver_voxels(solver) > asked[0] * asked[1] * asked[2];
  return cone_error_set(error, on_device ? CONE_OUT_OF_DEVICE_MEMORY : CONE_OUT_OF_MEMORY,
                        "the solver needs over %.1f MiB of %s memory for %" PRId64 " x %" PRId64
                        " x %" PRId64 " voxels%s, but the budget `%s_memory` is %.1f MiB",
                        (double)bytes / MEBIBYTE, on_device ? "device" : "host", size[0], size[1],
                        size[2], grown ? ", to which `grow` extends the grid" : "",
                        on_device ? "device" : "host", (double)budget / MEBIBYTE);
}

static cone_status plan_arrays(cone_solver *solver, cone_placement *place, cone_error *error) {
  cone_workspace *space = &solver->space;
  const hal_needs *budgets = &place->budgets;
  const double budget = (double)(place->resident ? budgets->device : budgets->host);
  const int may_keep =
      solver->iteration == &cone_sart_iteration && solver->subsets.count <= MOST_KEPT_DIVISORS;
  space->divisor_count = may_keep ? solver->subsets.count : 1;
  if ((double)array_bytes(solver) > DIVISORS_SHARE * budget) {
    space->divisor_count = 1;
  }
  place->used = plan_buffers(solver, place);
  *(place->resident ? &place->used.device : &place->used.host) += array_bytes(solver);
  if ((double)place->used.device > ARRAYS_SHARE * (double)budgets->device) {
    return does_not_fit(solver, 1, place->used.device, budgets->device, error);
  }
  return place->used.host < budgets->host
             ? CONE_OK
             : does_not_fit(solver, 0, place->used.host, budgets->host, error);
}

static cone_status allocate_floats(const cone_processor *processor, hal_space where, int64_t count,
                                   float **floats, cone_error *error) {
  hal_device *device = processor->device;
  void *memory = NULL;
  CONE_TRY(count && device ? device->backend->allocate(device, where, (size_t)count * sizeof(float),
                                                       &memory, error)
                           : CONE_OK);
  *floats = memory;
  return CONE_OK;
}

static void release(const cone_processor *processor, hal_space where, void *memory) {
  if (memory) {
    processor->device->backend->release(processor->device, where, memory);
  }
}

static const cone_processor *stager_of(const cone_workspace *space) {
  return space->gpu.device ? &space->gpu : &space->cpu;
}

static cone_status allocate_buffers(cone_solver *solver, cone_error *error) {
  cone_workspace *space = &solver->space;
  CONE_TRY(cone_hal_cpu.vector->create(space->cpu.device, &space->cpu.stage, error));
  hal_device *gpu = space->gpu.device;
  CONE_TRY(gpu ? gpu->backend->vector->create(gpu, &space->gpu.stage, error) : CONE_OK);
  for (int k = 0; k <= has_weights(solver); ++k) {
    CONE_TRY(allocate_floats(stager_of(space), HAL_STAGING, space->staged_floats,
                             &space->staging[k], error));
  }
  CONE_TRY(allocate_floats(&space->gpu, HAL_DEVICE, space->staged_floats, &space->transit, error));
  CONE_TRY(allocate_floats(&space->cpu, HAL_DEVICE, 3 * space->scratch_floats * space->reader_count,
                           &space->scratch, error));
  return cone_hal_pool_create(space->reader_count > 1 ? space->reader_count : 0,
                              &solver->settings.allocator, &space->readers, error);
}

static cone_status allocate_arrays(cone_solver *solver, cone_error *error) {
  cone_workspace *space = &solver->space;
  for (int name = 0; name < CONE_ARRAY_COUNT; ++name) {
    CONE_TRY(allocate_floats(space->home, HAL_DEVICE, (int64_t)floats_of(solver, name),
                             &space->arrays[name], error));
  }
  hal_device *device = space->home->device;
  const size_t bytes = (size_t)solver->subsets.view_count * sizeof *space->planes;
  void *planes = NULL;
  CONE_TRY(device->backend->allocate(device, HAL_DEVICE, bytes, &planes, error));
  space->planes = planes;
  CONE_TRY(device->backend->copy(device, HAL_COMPUTE, HAL_TO_DEVICE, planes, solver->subsets.views,
                                 bytes, error));
  return device->backend->drain(device, error);
}

/* Frees all but the devices. */
static void empty(cone_solver *solver) {
  cone_workspace *space = &solver->space;
  cone_fdk_destroy(space->fdk);
  cone_projector_destroy(space->projector);
  for (int name = 0; name < CONE_ARRAY_COUNT; ++name) {
    release(space->home, HAL_DEVICE, space->arrays[name]);
  }
  release(space->home, HAL_DEVICE, space->planes);
  cone_hal_pool_destroy(space->readers);
  release(&space->cpu, HAL_DEVICE, space->scratch);
  release(&space->gpu, HAL_DEVICE, space->transit);
  release(stager_of(space), HAL_STAGING, space->staging[0]);
  release(stager_of(space), HAL_STAGING, space->staging[1]);
  cone_hal_cpu.vector->destroy(space->cpu.stage);
  if (space->gpu.device) {
    space->gpu.device->backend->vector->destroy(space->gpu.stage);
  }
  *space = (cone_workspace){.cpu.device = space->cpu.device, .gpu.device = space->gpu.device};
}

static cone_status fill(cone_solver *solver, cone_placement place, cone_error *error) {
  cone_workspace *space = &solver->space;
  space->home = place.resident ? &space->gpu : &space->cpu;
  const cone_limits limits = {.host_memory = solver->settings.host_memory,
                              .device_memory = solver->settings.device_memory};
  hal_device *device = stager_of(space)->device;
  place.budgets = cone_plan_budgets(&(cone_plan){.devices = {device, device}}, &limits);
  CONE_TRY(plan_arrays(solver, &place, error));
  if (place.allocate) {
    CONE_TRY(allocate_buffers(solver, error));
    CONE_TRY(allocate_arrays(solver, error));
  }
  CONE_TRY(cone_set_up_operators(solver, &place, error));
  solver->report.memory = space->home->device->backend->memory;
  solver->report.host_memory = place.used.host;
  solver->report.device_memory = place.used.device;
  return CONE_OK;
}

static cone_status try_place(cone_solver *solver, cone_placement place, int resident,
                             cone_error *error) {
  place.resident = resident;
  const cone_status status = fill(solver, place, error);
  if (status != CONE_OK) {
    empty(solver);
  }
  return status;
}

static cone_status open_device(cone_solver *solver, cone_hardware hardware, int32_t index,
                               cone_processor *processor, cone_error *error) {
  const cone_solver_settings *settings = &solver->settings;
  const hal_options options = {index,
                               settings->threads,
                               settings->allocator,
                               settings->device_allocator,
                               &solver->guard.cancelled,
                               NULL};
  return cone_hal_backend(hardware)->open(&options, &processor->device, error);
}

static void close_device(cone_processor *processor) {
  if (processor->device) {
    processor->device->backend->close(processor->device);
    processor->device = NULL;
  }
}

static cone_status try_gpu(cone_solver *solver, cone_placement place, int32_t index,
                           cone_error *error) {
  CONE_TRY(open_device(solver, CONE_HARDWARE_CUDA, index, &solver->space.gpu, error));
  const cone_status status = try_place(solver, place, 1, error);
  return status == CONE_OUT_OF_DEVICE_MEMORY ? try_place(solver, place, 0, error) : status;
}

static cone_status place_job(cone_solver *solver, cone_placement place, cone_error *error) {
  const cone_solver_settings *settings = &solver->settings;
  if (settings->hardware == CONE_HARDWARE_CPU || settings->hardware == CONE_HARDWARE_REFERENCE) {
    return try_place(solver, place, 0, error);
  }
  int32_t named = CONE_DEVICE_AUTO;
  CONE_TRY(cone_hal_named_device(settings->device, &named, error));
  cone_error cause;
  const cone_status status = try_gpu(solver, place, named, &cause);
  const int had_gpu = solver->space.gpu.device != NULL;
  if (status == CONE_OK) {
    return CONE_OK;
  }
  if (settings->hardware == CONE_HARDWARE_CUDA || (!had_gpu && named != CONE_DEVICE_AUTO)) {
    return cone_error_set(error, status, "%s", cause.message);
  }
  close_device(&solver->space.gpu);
  CONE_TRY(try_place(solver, place, 0, error));
  char *fallback = solver->report.fallback;
  (void)snprintf(fallback, sizeof solver->report.fallback, "everything runs on the CPU: %.400s",
                 cause.message);
  cone_log_fallback(&settings->logger, fallback, had_gpu);
  return CONE_OK;
}

cone_status cone_workspace_open(cone_solver *solver, const cone_geometry *geometry, int allocate,
                                cone_error *error) {
  CONE_TRY(cone_choose_start(solver, geometry, error));
  CONE_TRY(open_device(solver, CONE_HARDWARE_CPU, 0, &solver->space.cpu, error));
  return place_job(solver, (cone_placement){.geometry = geometry, .allocate = allocate}, error);
}

void cone_workspace_close(cone_solver *solver) {
  empty(solver);
  close_device(&solver->space.gpu);
  close_device(&solver->space.cpu);
}
