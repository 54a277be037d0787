/* The words of the setting `method`, and which other settings go with each. */
#ifndef RECON_IO_OPTIONS_METHODS_H
#define RECON_IO_OPTIONS_METHODS_H

#include "recon/io/options/options.h"

/* In the order of the words. Those before the first of these are the values of cone_method. */
typedef enum cone_task {
  CONE_TASK_FDK = CONE_METHOD_HIERARCHICAL + 1,
  CONE_TASK_SART,
  CONE_TASK_SIRT,
  CONE_TASK_CG,
  CONE_TASK_TV,
  CONE_TASK_BACKPROJECT,
  CONE_TASK_PROJECT
} cone_task;

/* The words of `bp`. Those after the last of these stand for the method's default. */
enum { CONE_BP_UNWEIGHTED, CONE_BP_JOSEPH, CONE_BP_WEIGHTED };

/* The words of `defaults`. */
enum { CONE_DEFAULTS_OWN, CONE_DEFAULTS_RTK };

/* All the ways to compute FDK are one task. */
static inline cone_task cone_options_task(const cone_options *options) {
  return options->method.value < CONE_TASK_FDK ? CONE_TASK_FDK : (cone_task)options->method.value;
}

static inline int cone_options_ask_for_solver(const cone_options *options) {
  return options->method.value >= CONE_TASK_SART && options->method.value <= CONE_TASK_TV;
}

/* Whether the views are only to be made: there is a geometry, but no projections are named. */
static inline int cone_options_name_no_views(const cone_options *options, const char *folder) {
  return cone_options_task(options) == CONE_TASK_PROJECT && !folder && !options->path.given;
}

/* Whether one of the settings that describe a grid is given. */
static inline int cone_options_amend_a_grid(const cone_options *options) {
  return options->like.given || options->size.given || options->spacing.given ||
         options->origin.given || options->direction.given;
}

/* Fails, naming the setting, if one is given that the method has no use for. */
cone_status cone_options_check_method(const cone_options *options, cone_error *error);

/* The same for the settings that act on views, where there are none. */
cone_status cone_options_check_without_views(const cone_options *options, cone_error *error);

#endif
