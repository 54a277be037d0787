/* What the library adds to Jansson. */
#ifndef RECON_IO_TEXT_JSON_H
#define RECON_IO_TEXT_JSON_H

#include <jansson.h>
#include <stdint.h>

#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* A string from any bytes, or null from NULL. Text that is not UTF-8 is made printable. */
json_t *cone_json_text(const char *text);

json_t *cone_json_texts(const char *const *texts, int64_t count);

/* Numbers that are not finite become null. */
json_t *cone_json_real(double value);
json_t *cone_json_reals(const double *values, int64_t count);

json_t *cone_json_integers(const int64_t *values, int64_t count);

/* Text to print is ASCII, so that no name in it can act on a terminal, and hides the rounding of
 * sums. Text to keep is UTF-8, with all the digits that a double surely holds. */
enum {
  CONE_JSON_TO_PRINT = JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12),
  CONE_JSON_TO_KEEP = JSON_REAL_PRECISION(15)
};

/* Takes over `json`, for which NULL stands for a lack of memory. *text is from malloc. */
cone_status cone_json_dump(json_t *json, int form, char **text, cone_error *error);

/* Replaces the file in one step, without waiting for a disk that may be busy with the volume. */
cone_status cone_json_save(const char *path, const char *text, cone_error *error);

/* Loads an object whose "version" is `version`. It may take 80 times the memory of its file. The
 * caller releases *json. */
cone_status cone_json_load(const char *path, int version, int most_mebibytes, json_t **json,
                           cone_error *error);

CONE_END_DECLARATIONS

#endif
