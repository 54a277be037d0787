/* The reference behind the public filter's calls. It makes the whole volume, then hands out slabs.
 */
#include "recon/engine/engine.h"
#include "hal/base.h"

static cone_status begin(void *engine, cone_error *error) {
  (void)error;
  cone_reference_clear(((cone_reference_engine *)engine)->reference);
  return CONE_OK;
}

static cone_status write_slab(const cone_reference_engine *self, int64_t slab,
                              const cone_sink *sink, cone_error *error) {
  CONE_TRY(cone_reference_write(
      self->reference, cone_slab_slices(self->problem, self->slab_slices, slab), sink, error));
  return sink->slab_done ? sink->slab_done(sink->user, slab, error) : CONE_OK;
}

static cone_status run(void *engine, const cone_input *input, const cone_output *output,
                       cone_error *error) {
  const cone_reference_engine *self = engine;
  const cone_problem *problem = self->problem;
  const int64_t views = problem->acquisition.view_count;
  for (int64_t view = 0; view < views; ++view) {
    cone_exposure exposure;
    CONE_TRY(cone_report_progress(problem, (double)view / (double)views, error));
    CONE_TRY(cone_problem_expose(problem, view, NULL, &exposure, error));
    CONE_TRY(cone_reference_add(self->reference, &exposure, &input->source, view, error));
  }
  const int64_t slabs = cone_divide_up(problem->size[2], self->slab_slices);
  int64_t slab = -1;
  CONE_TRY(cone_next_slab(&output->sink, slab, slabs, &slab, error));
  while (slab >= 0) {
    CONE_TRY(write_slab(self, slab, &output->sink, error));
    CONE_TRY(cone_next_slab(&output->sink, slab, slabs, &slab, error));
  }
  return cone_report_progress(problem, 1, error);
}

static cone_status push(void *engine, const cone_exposure *exposure, const cone_input *input,
                        cone_error *error) {
  return cone_reference_add(((cone_reference_engine *)engine)->reference, exposure, &input->source,
                            0, error);
}

static cone_status deliver(void *engine, const cone_output *output, cone_error *error) {
  return write_slab(engine, 0, &output->sink, error);
}

static void describe(const void *engine, cone_fdk_report *report) {
  const hal_counts counts =
      cone_reference_counts(((const cone_reference_engine *)engine)->reference);
  report->replaced_pixels = (int64_t)counts.replaced;
  report->clamped_pixels = (int64_t)counts.clamped;
}

const cone_engine_calls cone_reference_calls = {begin, run, push, deliver, describe};
