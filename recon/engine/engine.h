/* Runs a workload on an open pipeline.
 *
 * Arguments have been checked. A scan is `begin`, then either `run`, or any number of `push` and
 * `deliver`. After a failure the engine is idle, and the next scan may begin.
 */
#ifndef RECON_ENGINE_ENGINE_H
#define RECON_ENGINE_ENGINE_H

#include "recon/engine/pipeline.h"

cone_status cone_engine_begin(cone_pipeline *pipeline, cone_error *error);

/* Takes every planned view from the input, for each slab that the output asks for. */
cone_status cone_engine_run(cone_pipeline *pipeline, const cone_input *input,
                            const cone_output *output, cone_error *error);

/* Adds the one frame that the input holds. */
cone_status cone_engine_push(cone_pipeline *pipeline, const hal_view *view, const cone_input *input,
                             cone_error *error);

/* Writes the volume of the frames that were pushed so far. */
cone_status cone_engine_deliver(cone_pipeline *pipeline, const cone_output *output,
                                cone_error *error);

/* Ends a scan whose volume is not wanted. Accepts a zeroed pipeline. */
void cone_engine_discard(cone_pipeline *pipeline);

/* Seconds since `begin`, complete after `run` or `deliver`. */
typedef struct cone_engine_times {
  double read, write; /* of the busiest thread */
  double stages[CONE_STAGE_COUNT];
} cone_engine_times;

cone_engine_times cone_engine_get_times(const cone_pipeline *pipeline);

#endif
