/* What the command line adds to Jansson. */
#ifndef RECON_IO_TEXT_JSON_H
#define RECON_IO_TEXT_JSON_H

#include <jansson.h>
#include <stdint.h>

#include "conebeam/status.h"

/* A string from any bytes, or null from NULL. */
json_t *cli_json_text(const char *text);

json_t *cli_json_texts(const char *const *texts, int64_t count);

/* Numbers that are not finite become null. */
json_t *cli_json_real(double value);
json_t *cli_json_reals(const double *values, int64_t count);

json_t *cli_json_integers(const int64_t *values, int64_t count);

/* Prints on stdout, and takes over `json`. NULL stands for a lack of memory. */
cone_status cli_json_print(json_t *json, cone_error *error);

/* Replaces the file in one step, and takes over `json`. */
cone_status cli_json_save(const char *path, json_t *json, cone_error *error);

/* Loads an object whose "version" is `version`. It may take 80 times the memory of its file. The
 * caller releases *json. */
cone_status cli_json_load(const char *path, int version, int most_mebibytes, json_t **json,
                          cone_error *error);

#endif
