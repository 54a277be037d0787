/* The order in which a solver takes the views. */
#ifndef RECON_SOLVERS_SUBSETS_H
#define RECON_SOLVERS_SUBSETS_H

#include "conebeam/solver.h"

CONE_BEGIN_DECLARATIONS

/* Subset s is views[starts[s]] up to, but without, views[starts[s + 1]]. A pass takes them in turn.
 */
typedef struct cone_subsets {
  int64_t count, view_count;
  int64_t most_views; /* in one subset */
  int64_t *views, *starts;
} cone_subsets;

/* Shares out `views`, of which there is at least one. On failure it must still be closed. */
cone_status cone_subsets_open(cone_subsets *subsets, const int64_t *views, int64_t view_count,
                              const cone_solver_settings *settings, cone_error *error);

/* Accepts a zeroed struct. */
void cone_subsets_close(cone_subsets *subsets, const cone_allocator *allocator);

static inline int64_t cone_subset_size(const cone_subsets *subsets, int64_t subset) {
  return subsets->starts[subset + 1] - subsets->starts[subset];
}

/* Gives the order that std::shuffle of libstdc++ gives with a new std::default_random_engine. */
void cone_shuffle_as_rtk(int64_t *values, int64_t count);

CONE_END_DECLARATIONS

#endif
