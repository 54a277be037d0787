/* The definition of the result: FDK in scalar C, in double, on one thread, with its own loops.
 * Every back end is tested against it, and it against RTK and analytic phantoms. */
#ifndef RECON_REFERENCE_FDK_H
#define RECON_REFERENCE_FDK_H

#include "recon/fdk/problem.h"

typedef struct cone_reference cone_reference;

int64_t cone_reference_bytes(const cone_problem *problem);

/* The problem, and the flag that cancels, must outlive the reference. */
cone_status cone_reference_create(const cone_problem *problem, const int *cancelled,
                                  cone_reference **reference, cone_error *error);

/* Accepts NULL. */
void cone_reference_destroy(cone_reference *reference);

/* Empties the volume and the counts. */
void cone_reference_clear(cone_reference *reference);

/* Adds one view, which is number `source_view` of the source. It fails only if the source does or
 * it is cancelled. */
cone_status cone_reference_add(cone_reference *reference, const cone_exposure *exposure,
                               const cone_source *source, int64_t source_view, cone_error *error);

/* Writes one slab of the volume so far. */
cone_status cone_reference_write(cone_reference *reference, int32_t slab_slices, int64_t number,
                                 const cone_sink *sink, cone_error *error);

/* Adds every planned view, and then writes each slab that the sink asks for. */
cone_status cone_reference_run(cone_reference *reference, const cone_source *source,
                               const cone_sink *sink, int32_t slab_slices, cone_error *error);

hal_counts cone_reference_counts(const cone_reference *reference);

#endif
