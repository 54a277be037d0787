/* The settings of a scan and of its job, by name.
 *
 * They are the flags of the command line, with the same units: millimetres, degrees and bytes. A
 * name is spelt with underscores, as in "axis_offset". One thread at a time may change a set of
 * options, and any number may read it. Calls fail with CONE_INVALID_ARGUMENT or CONE_OUT_OF_MEMORY,
 * and then leave the options as they were.
 */
#ifndef CONEBEAM_IO_OPTIONS_H
#define CONEBEAM_IO_OPTIONS_H

#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_options cone_options;

/* Makes a copy of `from`, or a set in which nothing is given if that is NULL. */
CONE_API cone_status cone_options_create(const cone_options *from, cone_options **options,
                                         cone_error *error);

/* Accepts NULL. */
CONE_API void cone_options_destroy(cone_options *options);

/* Gives a setting from text, in any locale: "308.7", "256,256,64", "horizontal", "8G" or a path. A
 * switch takes "1" or "0". NULL takes the setting back. The text is copied. */
CONE_API cone_status cone_options_set(cone_options *options, const char *name, const char *text,
                                      cone_error *error);

/* The same, but a list keeps the values that it has, as it does when a flag is repeated. */
CONE_API cone_status cone_options_add(cone_options *options, const char *name, const char *text,
                                      cone_error *error);

/* Gives a setting from numbers, under the same rules. */
CONE_API cone_status cone_options_set_numbers(cone_options *options, const char *name,
                                              const double *values, int32_t count,
                                              cone_error *error);

/* Text that cone_options_set would take for the setting, or NULL if it is not given. It is valid
 * until the setting changes. */
CONE_API const char *cone_options_get(const cone_options *options, const char *name);

/* Fails if settings contradict each other. It reads no file. Whatever takes options does this. */
CONE_API cone_status cone_options_check(const cone_options *options, cone_error *error);

/* Later releases may add values. Each takes text. */
typedef enum cone_option_kind {
  CONE_OPTION_SWITCH = 0,
  CONE_OPTION_NUMBER = 1,
  CONE_OPTION_INTEGER = 2,
  CONE_OPTION_NUMBERS = 3,  /* separated by commas */
  CONE_OPTION_INTEGERS = 4, /* likewise */
  CONE_OPTION_CHOICE = 5,   /* one of the words in `value` */
  CONE_OPTION_TEXT = 6,
  CONE_OPTION_PATH = 7,
  CONE_OPTION_BYTES = 8,   /* a number, with K, M, G or T for powers of 1024 */
  CONE_OPTION_DEVICES = 9, /* indices, or "all" */
  CONE_OPTION_RANGES = 10  /* indices and ranges of them, such as "3,30-39" */
} cone_option_kind;

/* The library owns these, and may add fields at the end. */
typedef struct cone_option_info {
  const char *name;
  const char *group; /* a heading that its neighbours share */
  /* A name for the value, such as "MM" or "cpu|cuda"; NULL for a switch. Numbers whose name ends in
   * "|auto" may also be given as that word. */
  const char *value;
  const char *help;
  cone_option_kind kind;
  int32_t of_scan; /* nonzero if it acts on the views or the geometry; see cone_scan_update */
} cone_option_info;

/* The settings in the order of the manual, from index 0; NULL past the last. */
CONE_API const cone_option_info *cone_option_at(int32_t index);

/* NULL if there is no such setting. */
CONE_API const cone_option_info *cone_option_named(const char *name);

/* Nonzero if the setting may be given with this word of the setting "method". */
CONE_API int cone_option_applies(const char *name, const char *method);

CONE_END_DECLARATIONS

#endif
