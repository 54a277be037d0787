#include "recon/solvers/settings.h"

#include <math.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/fdk/settings.h"

#define TV_TOLERANCE 0.002
#define RTK_RELAXATION 0.3
/* Larger factors and penalties would overflow float32. */
#define GREATEST_FACTOR 1e30

enum { RTK_PASSES = 5 };

static const struct {
  const char *name;
  int64_t passes;
} algorithms[] = {[CONE_ALGORITHM_SART] = {"SART", 10},
                  [CONE_ALGORITHM_SIRT] = {"SIRT", 100},
                  [CONE_ALGORITHM_CG] = {"CG", 10},
                  [CONE_ALGORITHM_TV] = {"TV", 20}};

static int is_known(cone_algorithm algorithm) {
  return (unsigned)algorithm < sizeof algorithms / sizeof *algorithms;
}

const char *cone_algorithm_name(cone_algorithm algorithm) {
  return algorithms[algorithm].name;
}

static cone_solver_settings defaults_of(cone_algorithm algorithm) {
  return (cone_solver_settings){.struct_size = sizeof(cone_solver_settings),
                                .algorithm = algorithm,
                                .positivity = algorithm != CONE_ALGORITHM_CG,
                                .displaced_detector = 1,
                                .strength = 1,
                                .grow = 1,
                                .passes = is_known(algorithm) ? algorithms[algorithm].passes : 0,
                                .tolerance = algorithm == CONE_ALGORITHM_TV ? TV_TOLERANCE : 0,
                                .relaxation = 1,
                                .backprojector = CONE_OPERATOR_VOXEL,
                                .device = CONE_DEVICE_AUTO};
}

static void give(const cone_solver_settings *values, cone_solver_settings *settings, size_t size) {
  if (settings && size >= sizeof size) {
    cone_hal_copy_out(settings, size, values, sizeof *values);
    settings->struct_size = size;
  }
}

void cone_solver_default_settings_sized(cone_solver_settings *settings, cone_algorithm algorithm,
                                        size_t size) {
  const cone_solver_settings values = defaults_of(algorithm);
  give(&values, settings, size);
}

void cone_solver_rtk_settings_sized(cone_solver_settings *settings, cone_algorithm algorithm,
                                    size_t size) {
  cone_solver_settings values = defaults_of(algorithm);
  if (algorithm != CONE_ALGORITHM_TV) {
    values.passes = RTK_PASSES;
    values.backprojector = CONE_OPERATOR_VOXEL_UNWEIGHTED;
    values.rtk_weights = 1;
    values.positivity = values.grow = 0;
    values.relaxation = algorithm == CONE_ALGORITHM_CG ? 1 : RTK_RELAXATION;
  }
  if (algorithm == CONE_ALGORITHM_SART) {
    values.subset_views = 1;
    values.order = CONE_ORDER_RTK;
  }
  give(&values, settings, size);
}

static int is_factor(double value) {
  return value >= 0 && value <= GREATEST_FACTOR;
}

static cone_status check_ranges(const cone_solver_settings *s, cone_error *error) {
  const struct {
    const char *name;
    double value;
    int valid;
    const char *rule;
  } rules[] = {
      {"algorithm", s->algorithm, is_known(s->algorithm), "a cone_algorithm"},
      {"weighting", s->weighting, (unsigned)s->weighting <= CONE_WEIGHTING_GIVEN,
       "a cone_weighting"},
      {"tikhonov", s->tikhonov, is_factor(s->tikhonov), "0 to 1e30"},
      {"gamma", s->gamma, is_factor(s->gamma), "0 to 1e30"},
      {"strength", s->strength, is_factor(s->strength), "0 to 1e30"},
      {"beta", s->beta, is_factor(s->beta), "0 to 1e30"},
      {"delta", s->delta, s->delta == 0 || (is_factor(s->delta) && is_factor(1 / s->delta)),
       "0, or 1e-30 to 1e30"},
      {"passes", (double)s->passes, s->passes >= 0 && s->passes <= CONE_MAX_PASSES, "0 to 100000"},
      {"tolerance", s->tolerance, s->tolerance >= 0 && s->tolerance < 1, "0 to under 1"},
      {"subsets", (double)s->subsets, s->subsets >= 0, "0 or positive"},
      {"subset_views", (double)s->subset_views, s->subset_views >= 0, "0 or positive"},
      {"subset_views", (double)s->subset_views, !s->subsets || !s->subset_views,
       "0 if `subsets` is given"},
      {"order", s->order, (unsigned)s->order <= CONE_ORDER_RTK, "a cone_subset_order"},
      {"start", s->start, (unsigned)s->start <= CONE_START_GIVEN, "a cone_start"},
      {"relaxation", s->relaxation, s->relaxation > 0 && is_factor(s->relaxation),
       "positive, and usually under 2"},
      {"backprojector", s->backprojector,
       s->backprojector != CONE_OPERATOR_FORWARD &&
           (unsigned)s->backprojector < CONE_OPERATOR_COUNT,
       "a cone_operator that backprojects"}};

  for (size_t k = 0; k < sizeof rules / sizeof *rules; ++k) {
    if (!rules[k].valid) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "`%s` is %g; it must be %s",
                            rules[k].name, rules[k].value, rules[k].rule);
    }
  }
  return CONE_OK;
}

static cone_status check_algorithm(const cone_solver_settings *s, cone_error *error) {
  const int cg = s->algorithm == CONE_ALGORITHM_CG;
  const int tv = s->algorithm == CONE_ALGORITHM_TV;

  const struct {
    const char *what;
    int refused;
    const char *owners;
  } rules[] = {{"`positivity`", cg && s->positivity, "SART and TV have"},
               {"`subsets`", cg && s->subsets > 1, "SART and TV have"},
               {"`subset_views`", cg && s->subset_views, "SART and TV have"},
               {"`tikhonov`", !cg && s->tikhonov != 0, "CG has"},
               {"`gamma`", !cg && s->gamma != 0, "CG has"},
               {"`strength`", !tv && s->strength != 1, "TV has"},
               {"`beta`", !tv && s->beta != 0, "TV has"},
               {"`delta`", !tv && s->delta != 0, "TV has"},
               {"`relaxation`", (cg || tv) && s->relaxation != 1, "SART has"},
               {"the unweighted `backprojector`",
                tv && s->backprojector == CONE_OPERATOR_VOXEL_UNWEIGHTED, "SART and CG have"}};

  for (size_t k = 0; k < sizeof rules / sizeof *rules; ++k) {
    if (rules[k].refused) {
      return cone_error_set(error, CONE_UNSUPPORTED, "%s does not have %s; %s",
                            cone_algorithm_name(s->algorithm), rules[k].what, rules[k].owners);
    }
  }
  return CONE_OK;
}

static cone_status take_common(const cone_solver_settings *s, cone_fdk_settings *common,
                               cone_error *error) {
  cone_fdk_settings asked;
  cone_fdk_default_settings(&asked);
  asked.displaced_detector = s->displaced_detector;
  asked.rtk_weights = s->rtk_weights;
  asked.padding = s->padding;
  asked.water = s->water;
  asked.hardware = s->hardware;
  asked.device = s->device;
  asked.precision = s->precision;
  asked.threads = s->threads;
  asked.host_memory = s->host_memory;
  asked.device_memory = s->device_memory;
  asked.allocator = s->allocator;
  asked.device_allocator = s->device_allocator;
  return cone_settings_take(&asked, common, error);
}

cone_status cone_solver_settings_take(const cone_solver_settings *given,
                                      cone_solver_settings *settings, cone_fdk_settings *common,
                                      cone_error *error) {
  *settings = defaults_of(CONE_ALGORITHM_TV);
  if (given) {
    CONE_TRY(cone_hal_copy_in(settings, sizeof *settings, given,
                              CONE_SIZE_THROUGH(cone_solver_settings, observer),
                              "cone_solver_settings", error));
  }
  CONE_TRY(check_ranges(settings, error));
  CONE_TRY(check_algorithm(settings, error));
  CONE_TRY(take_common(settings, common, error));
  settings->threads = common->threads;
  return CONE_OK;
}
