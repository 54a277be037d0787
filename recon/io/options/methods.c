/* Which settings go with which method.
 *
 * A setting that acts on the views goes with every method, and any other with FDK alone, unless the
 * table below says otherwise. So a method never ignores a new setting silently.
 */
#include "recon/io/options/methods.h"

#include <stdio.h>
#include <string.h>

#include "hal/base.h"

#define BIT(task) (1 << (CONE_TASK_##task - CONE_TASK_FDK))
#define SARTS (BIT(SART) | BIT(SIRT))
#define SOLVERS (SARTS | BIT(CG) | BIT(TV))
#define ALL (BIT(FDK) | SOLVERS | BIT(BACKPROJECT) | BIT(PROJECT))

enum { TEXT_SIZE = 80 };

static const struct {
  int tasks;
  const char *names; /* each between spaces */
} uses[] = {
    {ALL, " output preview size dimension spacing origin direction like method hardware precision"
          " threads kernel strict region slices device memory device_memory slab_slices resume"
          " format type range report "},
    {ALL & ~BIT(BACKPROJECT), " hounsfield "},
    {BIT(FDK), " watch watch_views watch_quiet watch_timeout dvf "},
    {BIT(FDK) | SOLVERS, " pad nodisplaced rtk_weights fov patient_position signal phases "},
    {BIT(FDK) | SOLVERS, " metal metal_threshold "},
    {ALL & ~BIT(PROJECT), " drift save_shifts "},
    {SOLVERS | BIT(PROJECT), " input fp "},
    {SOLVERS | BIT(BACKPROJECT), " bp "},
    {SOLVERS, " defaults niterations tolerance start mask weights count_weights no_positivity grow"
              " no_grow save_every "},
    {SARTS | BIT(TV), " nsubsets nprojpersubset positivity "},
    {SARTS, " lambda "},
    {BIT(CG), " tikhonov gamma "},
    {BIT(TV), " strength beta delta "},
};

static int find_tasks(const cone_option_info *info) {
  char word[TEXT_SIZE];
  (void)snprintf(word, sizeof word, " %s ", info->name);
  for (size_t index = 0; index < sizeof uses / sizeof *uses; index++) {
    if (strstr(uses[index].names, word)) {
      return uses[index].tasks;
    }
  }
  return info->of_scan ? ALL : BIT(FDK);
}

static int has_task(int tasks, int task) {
  return (tasks >> cone_max(task - CONE_TASK_FDK, 0)) & 1;
}

int cone_option_applies(const char *name, const char *method) {
  const cone_option_info *info = cone_option_named(name);
  for (int task = 0; info && method && task <= CONE_TASK_PROJECT; task++) {
    if (strcmp(cone_option_word("method", task).text, method) == 0) {
      return has_task(find_tasks(info), task);
    }
  }
  return 0;
}

static cone_status refuse(const cone_option_info *info, cone_task task, cone_error *error) {
  char others[TEXT_SIZE] = "";
  for (int other = CONE_TASK_FDK; other <= CONE_TASK_PROJECT; other++) {
    if (has_task(find_tasks(info), other)) {
      const size_t length = strlen(others);
      (void)snprintf(others + length, sizeof others - length, "%s%s", length ? ", " : "",
                     cone_option_word("method", other).text);
    }
  }
  return cone_error_set(error, CONE_INVALID_ARGUMENT, "`%s` does not apply to %s, only to %s",
                        info->name, cone_option_word("method", task).text, others);
}

static cone_status check_solver_pairs(const cone_options *o, cone_error *error) {
  const struct {
    int applies;
    const char *first, *second;
  } pairs[] = {{o->positivity.given && o->no_positivity.given, "positivity", "no_positivity"},
               {o->grow.given && o->no_grow.given, "grow", "no_grow"},
               {o->nsubsets.given && o->nprojpersubset.given, "nsubsets", "nprojpersubset"},
               {o->weights.given && o->count_weights.given, "weights", "count_weights"},
               {o->weights.given && o->phases.given, "weights", "phases"},
               {o->input.given && o->start.given, "input", "start"},
               {o->strength.given && o->beta.given, "strength", "beta"}};

  for (size_t index = 0; index < sizeof pairs / sizeof *pairs; index++) {
    if (pairs[index].applies) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "`%s` cannot be given with `%s`",
                            pairs[index].first, pairs[index].second);
    }
  }
  return o->signal.given && !o->phases.given && cone_options_ask_for_solver(o)
             ? cone_error_set(error, CONE_UNSUPPORTED,
                              "`signal`: RTK's gating is not supported; `phases` makes a volume "
                              "for each phase")
             : CONE_OK;
}

cone_status cone_options_check_method(const cone_options *options, cone_error *error) {
  const cone_task task = cone_options_task(options);
  for (int32_t index = 0; cone_option_at(index); index++) {
    if (cone_options_at(options, index)->given &&
        !has_task(find_tasks(cone_option_at(index)), (int)task)) {
      return refuse(cone_option_at(index), task, error);
    }
  }
  CONE_TRY(cone_options_require("input", options->input.given || task != CONE_TASK_PROJECT, error));
  return check_solver_pairs(options, error);
}

cone_status cone_options_check_without_views(const cone_options *options, cone_error *error) {
  if (!options->geometry.given) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "no geometry: give a scan folder, or `geometry`");
  }
  for (int32_t index = 0; cone_option_at(index); index++) {
    const cone_setting *setting = cone_options_at(options, index);
    if (setting->given && cone_option_at(index)->of_scan && setting != &options->geometry &&
        setting != &options->skip_views) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "`%s` acts on a scan's views, so it needs a scan folder, or `path` and "
                            "`regexp`",
                            cone_option_at(index)->name);
    }
  }
  return CONE_OK;
}
