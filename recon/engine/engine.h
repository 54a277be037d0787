/* What the public filter asks of the scheduler, and of the reference in its place.
 *
 * Arguments have been checked. A scan is `begin`, then either `run`, or any number of `push` and
 * `deliver`. After a failure the engine is idle, and the next scan may begin.
 */
#ifndef RECON_ENGINE_ENGINE_H
#define RECON_ENGINE_ENGINE_H

#include "recon/engine/pipeline.h"
#include "recon/reference/fdk.h"

typedef struct cone_engine_calls {
  cone_status (*begin)(void *engine, cone_error *error);
  cone_status (*run)(void *engine, const cone_input *input, const cone_output *output,
                     cone_error *error);
  /* The input holds the one frame. */
  cone_status (*push)(void *engine, const cone_exposure *exposure, const cone_input *input,
                      cone_error *error);
  cone_status (*deliver)(void *engine, const cone_output *output, cone_error *error);
  /* Fills in the counts and the stages' times, after `run` or `deliver`. */
  void (*describe)(const void *engine, cone_fdk_report *report);
} cone_engine_calls;

/* Its engine is a cone_pipeline. */
extern const cone_engine_calls cone_scheduler_calls;

/* Its engine is a cone_reference_engine. */
extern const cone_engine_calls cone_reference_calls;

typedef struct cone_reference_engine {
  const cone_problem *problem;
  cone_reference *reference;
  int32_t slab_slices;
} cone_reference_engine;

/* Sets *slab to the one that follows `previous`, which is -1 at first, or to -1 at the end. */
cone_status cone_next_slab(const cone_sink *sink, int64_t previous, int64_t slab_count,
                           int64_t *slab, cone_error *error);

/* Tells the host, and fails with CONE_CANCELLED if it asks for that. */
cone_status cone_report_progress(const cone_problem *problem, double fraction, cone_error *error);

#endif
