/* The stages that FDK's workload adds for a cylinder or a helix. Either is resampled before it is
 * filtered. A helix also has a second filter, for its Hilbert layers, and its own backprojection.
 *
 * Every function does nothing for a problem that lacks its stage.
 */
#ifndef RECON_FDK_ORBIT_STAGES_H
#define RECON_FDK_ORBIT_STAGES_H

#include "recon/engine/pipeline.h"
#include "recon/fdk/problem.h"

typedef struct cone_orbit_stages {
  const cone_problem *problem;
  int32_t filter_halo; /* the virtual rows that the filter reads on each side of a band */
  hal_resampler *resampler;
  hal_filter *hilbert;
  hal_helical *helical;
  hal_helical_batch filtered; /* waits for that stage, unless `plain` is NULL */
  hal_helix_layer layers[2 * HAL_HELIX_MOST_VIEWS];
} cone_orbit_stages;

/* Also tells the engine, through `workload`, how virtual rows lie among the stored ones. */
void cone_orbit_stages_init(cone_orbit_stages *stages, const cone_problem *problem,
                            cone_workload *workload);

/* The most images that filtering a batch makes. */
int32_t cone_orbit_most_layers(const cone_orbit_stages *stages, const cone_plan *plan);

/* For a helix only. */
cone_status cone_orbit_stages_advise(const cone_orbit_stages *stages, const cone_plan *plan,
                                     hal_advice *advice, cone_error *error);

/* Here `filter` is the setup of the workload's own filter, as it would be without resampling. These
 * two change it to one for the resampled views. */
hal_needs cone_orbit_stages_needs(const cone_orbit_stages *stages, const cone_plan *plan,
                                  hal_filter_setup *filter);
cone_status cone_orbit_open_view_stages(cone_orbit_stages *stages, cone_pipeline *pipeline,
                                        hal_filter_setup *filter, cone_error *error);

cone_status cone_orbit_open_volume_stage(cone_orbit_stages *stages, cone_pipeline *pipeline,
                                         cone_error *error);
void cone_orbit_stages_close(cone_orbit_stages *stages, const cone_plan *plan);

/* Replaces the batch's readings by its resampled views. */
cone_status cone_orbit_resample(const cone_orbit_stages *stages, const cone_plan *plan,
                                const hal_batch *batch, hal_raw *raw, cone_error *error);

/* Appends a helix's Hilbert layers to the filtered views at `plain`, and makes them all the batch
 * that waits. */
cone_status cone_orbit_add_layers(cone_orbit_stages *stages, const cone_plan *plan,
                                  const hal_batch *batch, const hal_raw *raw, float *plain,
                                  cone_error *error);

/* For a helix only. */
cone_status cone_orbit_backproject(cone_orbit_stages *stages, const cone_plan *plan,
                                   const hal_batch *batch, const hal_slab *slab, cone_error *error);

#endif
