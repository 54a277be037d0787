/* FDK as a workload of the engine: its view stage filters, and its volume stage backprojects. */
#ifndef RECON_FDK_WORKLOAD_H
#define RECON_FDK_WORKLOAD_H

#include "recon/engine/engine.h"
#include "recon/fdk/orbit_stages.h"
#include "recon/fdk/problem.h"

typedef struct cone_fdk_workload {
  cone_workload base;
  const cone_problem *problem;
  hal_filter *filter;
  hal_backprojector *backprojector; /* with the hierarchical method or a helix, it only masks */
  hal_hierarchical *hierarchical;
  hal_filtered_batch filtered; /* waits for that stage, unless `plain` is NULL */
  cone_orbit_stages orbit;
} cone_fdk_workload;

/* Allocates nothing. The workload must not move afterwards, and the problem must outlive it. */
void cone_fdk_workload_init(cone_fdk_workload *workload, const cone_problem *problem);

/* The bad pixels of the last run on this pipeline. */
hal_counts cone_fdk_workload_counts(const cone_pipeline *pipeline);

#endif
