/* The table of settings, and giving each its value. */
#define _GNU_SOURCE

#include "recon/io/options/options.h"

#include <ctype.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "conebeam/io/text.h"
#include "hal/base.h"
#include "hal/os/plain_locale.h"
#include "recon/io/files/files.h"
#include "recon/io/writers/format.h"

enum { BITS_PER_UNIT = 10, LARGEST_SIZE_BITS = 60, NUMBER_SIZE = 32 };

typedef enum role { SCAN, VOLUME, FEED, RUN } role;

typedef struct row {
  cone_option_info info;
  cone_number_rule rule;
  int least, most; /* values in a list */
  role bears_on;
  double usual;
  size_t offset;
} row;

/* The forms of settings.h. Each gives a kind, a rule for numbers, and a list's length. */
#define IS_WHOLE(rule) (CONE_NUMBER_##rule >= CONE_NUMBER_COUNT)
#define ONE(rule)                                                                                  \
  IS_WHOLE(rule) ? CONE_OPTION_INTEGER : CONE_OPTION_NUMBER, CONE_NUMBER_##rule, 0, 0
#define LIST(rule, least, most)                                                                    \
  IS_WHOLE(rule) ? CONE_OPTION_INTEGERS : CONE_OPTION_NUMBERS, CONE_NUMBER_##rule, least, most
#define DEVICES CONE_OPTION_DEVICES, CONE_NUMBER_INDEX, 1, CONE_MAX_SETTING_VALUES
#define SWITCH CONE_OPTION_SWITCH, CONE_NUMBER_FINITE, 0, 0
#define CHOICE CONE_OPTION_CHOICE, CONE_NUMBER_FINITE, 0, 0
#define TEXT CONE_OPTION_TEXT, CONE_NUMBER_FINITE, 0, 0
#define PATH CONE_OPTION_PATH, CONE_NUMBER_FINITE, 0, 0
#define RANGES CONE_OPTION_RANGES, CONE_NUMBER_INDEX, 0, 0
#define BYTES CONE_OPTION_BYTES, CONE_NUMBER_FINITE, 0, 0
#define NONE NAN

#define ROW(field, name, kind, rule, least, most, role, usual, value, help)                        \
  {{name, GROUP, value, help, kind, (role) == SCAN || (role) == FEED},                             \
   rule,                                                                                           \
   least,                                                                                          \
   most,                                                                                           \
   role,                                                                                           \
   usual,                                                                                          \
   offsetof(cone_options, field)},
#define SETTING_AS(...) ROW(__VA_ARGS__)
#define SETTING(name, ...) ROW(name, #name, __VA_ARGS__)

static const row rows[] = {
#include "recon/io/options/settings.h"
};

#define ROW_COUNT ((int32_t)(sizeof rows / sizeof *rows))

static const row *find_row(const char *name) {
  for (int32_t index = 0; name && index < ROW_COUNT; ++index) {
    if (strcmp(rows[index].info.name, name) == 0) {
      return &rows[index];
    }
  }
  return NULL;
}

static cone_setting *field_of(const cone_options *options, const row *which) {
  return (cone_setting *)((char *)options + which->offset);
}

static cone_setting unset(const row *which) {
  return (cone_setting){.value = isnan(which->usual) ? 0 : which->usual};
}

const cone_option_info *cone_option_at(int32_t index) {
  return index >= 0 && index < ROW_COUNT ? &rows[index].info : NULL;
}

const cone_option_info *cone_option_named(const char *name) {
  const row *which = find_row(name);
  return which ? &which->info : NULL;
}

const cone_setting *cone_options_at(const cone_options *options, int32_t index) {
  return field_of(options, &rows[index]);
}

int cone_options_decide(const cone_options *options, int32_t index) {
  const row *which = &rows[index];
  const cone_setting *setting = field_of(options, which);
  /* The budget may coarsen the trial reconstructions of these estimates. */
  const int sizes_trials =
      setting == &options->memory &&
      (options->beam_hardening.is_auto || options->drift.given || options->metal.given);
  return (which->bears_on == SCAN || which->bears_on == VOLUME || sizes_trials) && setting->given &&
         (setting->is_auto || setting->value != which->usual);
}

cone_word cone_option_word(const char *name, int64_t place) {
  const char *words = find_row(name)->info.value;
  for (; place > 0 && *words; ++words) {
    place -= *words == '|';
  }
  cone_word word;
  (void)snprintf(word.text, sizeof word.text, "%.*s", (int)strcspn(words, "|"), words);
  return word;
}

cone_status cone_options_create(const cone_options *from, cone_options **options,
                                cone_error *error) {
  cone_options *made = *options = malloc(sizeof *made);
  int is_whole = made != NULL;
  for (int32_t index = 0; made && index < ROW_COUNT; ++index) {
    cone_setting *setting = field_of(made, &rows[index]);
    *setting = from ? *field_of(from, &rows[index]) : unset(&rows[index]);
    if (setting->text && !(setting->text = strdup(setting->text))) {
      is_whole = 0;
    }
  }
  if (!is_whole) {
    cone_options_destroy(made);
    *options = NULL;
    return cone_io_out_of_memory(error);
  }
  return CONE_OK;
}

void cone_options_destroy(cone_options *options) {
  for (int32_t index = 0; options && index < ROW_COUNT; ++index) {
    free(field_of(options, &rows[index])->text);
  }
  free(options);
}

static cone_status read_choice(const row *which, const char *text, double *place,
                               cone_error *error) {
  for (int index = 0; *cone_option_word(which->info.name, index).text; ++index) {
    if (strcmp(cone_option_word(which->info.name, index).text, text) == 0) {
      *place = index;
      return CONE_OK;
    }
  }
  return cone_error_set(error, CONE_INVALID_ARGUMENT, "'%s' is not one of %s", text,
                        which->info.value);
}

/* A size such as 256M, 1.5G or 8GiB. The units are powers of 1024. */
static cone_status read_bytes(const char *text, double *bytes, cone_error *error) {
  static const char units[] = "KMGT";
  char *end;
  const cone_hal_locales locales = cone_hal_enter_plain_locale();
  *bytes = strtod(text, &end);
  const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
  if (unit) {
    *bytes = ldexp(*bytes, BITS_PER_UNIT * (int)(unit - units + 1));
    end += strcasecmp(end + 1, "iB") == 0 ? 2 : 1;
  }
  cone_hal_leave_plain_locale(locales);
  if ((*end && strcasecmp(end, "B") != 0) ||
      !(*bytes >= 1 && *bytes <= ldexp(1, LARGEST_SIZE_BITS))) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "'%s' is not a size such as 256M or 8G",
                          text);
  }
  return CONE_OK;
}

cone_status cone_read_range(const char **text, int64_t range[2], cone_error *error) {
  const char *item = *text;
  char *end = (char *)item;
  range[0] = range[1] = isdigit((unsigned char)*item) ? strtoll(item, &end, 10) : -1;
  if (range[0] >= 0 && *end == '-' && isdigit((unsigned char)end[1])) {
    range[1] = strtoll(end + 1, &end, 10);
  }
  *text = *end == ',' ? end + 1 : NULL;
  return range[0] >= 0 && range[0] <= range[1] && (*end == ',' || !*end)
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "'%.*s' is not an index or a rising range such as 30-39",
                              (int)strcspn(item, ","), item);
}

static int takes_auto(const row *which) {
  const char *words = which->info.value ? strrchr(which->info.value, '|') : NULL;
  return which->info.kind != CONE_OPTION_CHOICE && words && strcmp(words, "|auto") == 0;
}

/* Fills the numbers of a setting that has none. */
static cone_status read_value(const row *which, const char *text, cone_setting *setting,
                              cone_error *error) {
  const cone_option_kind kind = which->info.kind;
  if (takes_auto(which) && strcmp(text, "auto") == 0) {
    setting->is_auto = 1;
    return CONE_OK;
  }
  if (kind == CONE_OPTION_TEXT || kind == CONE_OPTION_PATH) {
    return *text ? CONE_OK : cone_error_set(error, CONE_INVALID_ARGUMENT, "the value is empty");
  }
  if (kind == CONE_OPTION_RANGES) {
    for (int64_t range[2]; text;) {
      CONE_TRY(cone_read_range(&text, range, error));
    }
    return CONE_OK;
  }
  if (kind == CONE_OPTION_SWITCH) {
    return strcmp(text, "1") == 0
               ? CONE_OK
               : cone_error_set(error, CONE_INVALID_ARGUMENT, "'%s' is not 0 or 1", text);
  }
  if (kind == CONE_OPTION_DEVICES && strstr(text, "all")) {
    return strcmp(text, "all") == 0
               ? CONE_OK
               : cone_error_set(error, CONE_INVALID_ARGUMENT, "takes indices or all, not both");
  }
  if (which->most > 0) {
    return cone_text_to_numbers(text, which->rule, setting->values, CONE_MAX_SETTING_VALUES,
                                &setting->count, error);
  }
  setting->count = 1;
  return kind == CONE_OPTION_CHOICE ? read_choice(which, text, &setting->value, error)
         : kind == CONE_OPTION_BYTES
             ? read_bytes(text, &setting->value, error)
             : cone_text_to_number(text, which->rule, &setting->value, error);
}

cone_status cone_options_set(cone_options *options, const char *name, const char *text,
                             cone_error *error) {
  const row *which = find_row(name);
  if (!options || !which) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          options ? "there is no setting '%s'" : "no options were given for '%s'",
                          name ? name : "");
  }
  cone_setting setting = unset(which);
  setting.given = text && !(which->info.kind == CONE_OPTION_SWITCH && strcmp(text, "0") == 0);
  if (setting.given) {
    cone_error fault;
    if (read_value(which, text, &setting, &fault) != CONE_OK) {
      return cone_error_set(error, fault.status, "`%s`: %s", name, fault.message);
    }
    if (!(setting.text = strdup(text))) {
      return cone_io_out_of_memory(error);
    }
  }
  free(field_of(options, which)->text);
  *field_of(options, which) = setting;
  return CONE_OK;
}

cone_status cone_options_add(cone_options *options, const char *name, const char *text,
                             cone_error *error) {
  const char *before = cone_options_get(options, name);
  const row *which = find_row(name);
  if (!before || !text || (which->most == 0 && which->info.kind != CONE_OPTION_RANGES) ||
      (strcmp(before, "all") == 0 && strcmp(text, "all") == 0) ||
      (takes_auto(which) && (strcmp(before, "auto") == 0 || strcmp(text, "auto") == 0))) {
    return cone_options_set(options, name, text, error);
  }
  char *joined;
  if (asprintf(&joined, "%s,%s", before, text) < 0) {
    return cone_io_out_of_memory(error);
  }
  const cone_status status = cone_options_set(options, name, joined, error);
  free(joined);
  return status;
}

cone_status cone_options_set_numbers(cone_options *options, const char *name, const double *values,
                                     int32_t count, cone_error *error) {
  char *text = calloc(cone_max(count, 1), NUMBER_SIZE);
  if (!text) {
    return cone_io_out_of_memory(error);
  }
  int64_t length = 0;
  for (int32_t index = 0; values && index < count; ++index) {
    length += cone_io_print(text + length, NUMBER_SIZE, "%s%.17g", index ? "," : "", values[index]);
  }
  const cone_status status = cone_options_set(options, name, text, error);
  free(text);
  return status;
}

const char *cone_options_get(const cone_options *options, const char *name) {
  const row *which = find_row(name);
  return options && which ? field_of(options, which)->text : NULL;
}

cone_status cone_options_check_lengths(const cone_options *options, cone_error *error) {
  for (const row *which = rows; which < rows + ROW_COUNT; ++which) {
    const int count = field_of(options, which)->count;
    if (which->most == 0 || count == 0 || (count >= which->least && count <= which->most)) {
      continue;
    }
    return which->least == which->most
               ? cone_error_set(error, CONE_INVALID_ARGUMENT, "`%s` takes %d values, not %d",
                                which->info.name, which->least, count)
               : cone_error_set(error, CONE_INVALID_ARGUMENT, "`%s` takes %d to %d values, not %d",
                                which->info.name, which->least, which->most, count);
  }
  return CONE_OK;
}
