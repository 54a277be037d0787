/* What a cone_options holds: a field for each row of settings.h. */
#ifndef RECON_IO_OPTIONS_OPTIONS_H
#define RECON_IO_OPTIONS_OPTIONS_H

#include "conebeam/io/options.h"
#include "conebeam/settings.h"
#include "recon/io/files/file_list.h"
#include "recon/io/readers/reading.h"
#include "recon/io/writers/writer.h"

#define CONE_MAX_SETTING_VALUES 16

typedef struct cone_setting {
  int given;
  int is_auto;   /* it was given as "auto", and so has no numbers */
  char *text;    /* as it was given, or NULL */
  int32_t count; /* of the numbers that were given */

  union {
    double value; /* the default or 0, unless it is given. A choice is the place of its word */
    double values[CONE_MAX_SETTING_VALUES];
  };
} cone_setting;

struct cone_options {
#define SETTING(name, ...) cone_setting name;
#define SETTING_AS SETTING
#include "recon/io/options/settings.h"
#undef SETTING_AS
#undef SETTING
};

/* The words of `axis` and `type`. */
enum { CONE_AXIS_VERTICAL, CONE_AXIS_HORIZONTAL };

enum { CONE_TYPE_FLOAT32, CONE_TYPE_UINT16, CONE_TYPE_INT16 };

static inline double cone_item_or(const cone_setting *setting, int index, double otherwise) {
  return index < setting->count ? setting->values[index] : otherwise;
}

/* The setting that cone_option_at(index) describes. */
const cone_setting *cone_options_at(const cone_options *options, int32_t index);

/* Whether that setting bears on the volume, and is given a value other than its default. */
int cone_options_decide(const cone_options *options, int32_t index);

typedef struct cone_word {
  char text[32];
} cone_word;

/* The word of a choice such as `hardware` for one of its values. It is empty past the last. */
cone_word cone_option_word(const char *name, int64_t place);

/* Reads the first item of a list such as "3,30-39", and moves *text to the next, or to NULL. */
cone_status cone_read_range(const char **text, int64_t range[2], cone_error *error);

/* Fails if a list has too few or too many values. Lists may be given in parts, so this comes last.
 */
cone_status cone_options_check_lengths(const cone_options *options, cone_error *error);

/* A checked copy of `given`, which may be NULL, in which each shorthand is spelt out. */
cone_status cone_options_take(const cone_options *given, cone_options **options, cone_error *error);

/* Fails, naming the setting, unless `given` is nonzero. */
static inline cone_status cone_options_require(const char *name, int given, cone_error *error) {
  return given ? CONE_OK : cone_error_set(error, CONE_INVALID_ARGUMENT, "`%s` is missing", name);
}

/* Sets a filter's padding from the numbers of `pad` and `pad_object`. */
void cone_options_pad(double length, const double object[5], cone_fdk_settings *settings);

/* What taken options ask of the other parts of the library. Text points into the options. */
cone_fdk_settings cone_options_filter(const cone_options *options);
cone_io_file_pattern cone_options_pattern(const cone_options *options);
cone_io_reading cone_options_reading(const cone_options *options);
cone_io_output cone_options_output(const cone_options *options, const cone_grid *grid);

#endif
