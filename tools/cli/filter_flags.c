/* The flags that become the filter's settings. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/fdk/ramp.h"
#include "recon/io/files/files.h"
#include "tools/cli/filter_flags.h"
#include "tools/cli/job.h"

#define THREADS_VARIABLE "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"

typedef struct options {
  cli_integer window, hardware, precision, threads, unused_count;
  cli_real cutoff, hann, axial_hann, padding, short_scan_gap;
  const char *kernel;
  int no_displaced, unused_switch;
} options;

static char window_words[256];

/* The windows are the library's, so that a new one needs nothing here. */
__attribute__((constructor)) static void list_windows(void) {
  for (cone_window window = 0; cone_window_name(window); ++window) {
    const size_t length = strlen(window_words);
    (void)snprintf(window_words + length, sizeof window_words - length, "%s%s", length ? "|" : "",
                   cone_window_name(window));
  }
}

static const cli_flag flags[] = {
    {"window", 0, window_words, cli_choice, offsetof(options, window),
     "the window of the ramp filter (default ram-lak)"},
    {"cutoff", 0, "X", cli_positive, offsetof(options, cutoff),
     "where it ends, as a share of the Nyquist frequency (default 1)"},
    {"hann", 0, "X", cli_not_negative, offsetof(options, hann),
     "short for --window hann --cutoff X; 0 is off"},
    {"hannY", 0, "X", cli_not_negative, offsetof(options, axial_hann),
     "the cut-off of a Hann window along the rotation axis"},
    {"pad", 0, "X", cli_not_negative, offsetof(options, padding),
     "for a truncated object: extend each row by this share of its width"},
    {"short", 0, "DEGREES", cli_not_negative, offsetof(options, short_scan_gap),
     "a gap this large makes a short scan (default 20; above 360: never)"},
    {"nodisplaced", 0, NULL, cli_switch, offsetof(options, no_displaced),
     "do not weight a shifted detector as a half-fan scan"},
    {"hardware", 0, CLI_HARDWARE_WORDS, cli_choice, offsetof(options, hardware),
     "where to compute (default auto: a GPU if there is one)"},
    {"precision", 0, CLI_PRECISION_WORDS, cli_choice, offsetof(options, precision),
     "mixed, the default, lets a GPU hold filtered views in 16 bits"},
    {"threads", 0, "N", cli_count, offsetof(options, threads), "default: one a processor"},
    {"kernel", 0, "NAME", cli_text, offsetof(options, kernel),
     "force a backprojection kernel (default: the fastest)"},
    {"lowmem", 'l', NULL, cli_switch, offsetof(options, unused_switch),
     "has no effect: projections are always read as they are needed"},
    {"divisions", 'd', "N", cli_count, offsetof(options, unused_count),
     "has no effect: the volume is divided to fit the memory"},
    {"subsetsize", 0, "N", cli_count, offsetof(options, unused_count),
     "has no effect: views are batched to suit the device"},
    {0},
};

static cone_status set_window(const options *given, cone_fdk_settings *settings,
                              cone_error *error) {
  if (given->hann.value > 0 && (given->window.given || given->cutoff.given)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--hann cannot be given with --window or --cutoff");
  }
  if (given->cutoff.value > 1) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--cutoff: %g is over 1",
                          given->cutoff.value);
  }
  settings->window = (cone_window)cli_integer_or(given->window, settings->window);
  settings->cutoff = cli_real_or(given->cutoff, settings->cutoff);
  if (given->hann.value > 0) {
    settings->window = CONE_WINDOW_HANN;
    settings->cutoff = fmin(given->hann.value, 1);
  }
  settings->axial_hann = fmin(given->axial_hann.value, 1);
  return CONE_OK;
}

/* rtkfdk has no flag for this, so scripts for it set ITK's variable. */
static cone_status set_threads(const options *given, cone_fdk_settings *settings,
                               cone_error *error) {
  const char *variable = getenv(THREADS_VARIABLE);
  int64_t threads = given->threads.value;
  if (!given->threads.given && variable && *variable) {
    const cone_status status = cli_read_integer(variable, 0, INT32_MAX, &threads, error);
    CONE_TRY(cone_io_blame(THREADS_VARIABLE, status, error));
  }
  settings->threads = (int32_t)threads;
  return CONE_OK;
}

static cone_status check(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  cone_fdk_settings *settings = &job->settings;
  settings->padding = given->padding.value;
  if (given->short_scan_gap.given) {
    settings->short_scan_gap = given->short_scan_gap.value * (CONE_PI / 180);
  }
  settings->displaced_detector = !given->no_displaced;
  settings->hardware = (cone_hardware)cli_integer_or(given->hardware, settings->hardware);
  settings->precision = (cone_precision)cli_integer_or(given->precision, settings->precision);
  settings->kernel = given->kernel;
  CONE_TRY(set_window(given, settings, error));
  return set_threads(given, settings, error);
}

const cli_group cli_filter_group = {
    .title = "The filter",
    .flags = flags,
    .options_size = sizeof(options),
    .steps = {[CLI_STAGE_CHECK] = check},
};
