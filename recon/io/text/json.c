#define _GNU_SOURCE

#include "recon/io/text/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/disk.h"
#include "tools/cli/terminal/messages.h"

#define PRINTED_DIGITS 12 /* which hides the rounding of sums */

json_t *cli_json_text(const char *text) {
  if (!text) {
    return json_null();
  }
  json_t *string = json_string(text);
  if (!string) {
    char *printable = cli_printable(text);
    string = json_string(printable);
    free(printable);
  }
  return string;
}

json_t *cli_json_texts(const char *const *texts, int64_t count) {
  json_t *array = json_array();
  for (int64_t index = 0; index < count; index++) {
    json_array_append_new(array, cli_json_text(texts[index]));
  }
  return array;
}

json_t *cli_json_real(double value) {
  return isfinite(value) ? json_real(value) : json_null();
}

json_t *cli_json_reals(const double *values, int64_t count) {
  json_t *array = json_array();
  for (int64_t index = 0; index < count; index++) {
    json_array_append_new(array, cli_json_real(values[index]));
  }
  return array;
}

json_t *cli_json_integers(const int64_t *values, int64_t count) {
  json_t *array = json_array();
  for (int64_t index = 0; index < count; index++) {
    json_array_append_new(array, json_integer(values[index]));
  }
  return array;
}

cone_status cli_json_print(json_t *json, cone_error *error) {
  char *text = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(PRINTED_DIGITS));
  json_decref(json);
  if (!text) {
    return cone_io_out_of_memory(error);
  }
  puts(text);
  free(text);
  return CONE_OK;
}

/* Unlike cone_io_replace_file this does not wait for the disk, which may be busy with gigabytes of
 * the volume. */
cone_status cli_json_save(const char *path, json_t *json, cone_error *error) {
  char draft[CONE_IO_PATH_SIZE];
  cone_status status =
      json ? cone_io_make_path(draft, error, "%s.new", path) : cone_io_out_of_memory(error);
  if (status == CONE_OK &&
      (json_dump_file(json, draft, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) != 0 ||
       rename(draft, path) != 0)) {
    status = cone_io_system_error(error, "write", path);
    unlink(draft);
  }
  json_decref(json);
  return status;
}

cone_status cli_json_load(const char *path, int version, int most_mebibytes, json_t **json,
                          cone_error *error) {
  *json = NULL;
  int64_t size;
  CONE_TRY(cone_io_blame(path, cone_io_file_size(path, &size, error), error));
  if (size > (int64_t)most_mebibytes << 20) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: is over the limit of %d MiB", path,
                          most_mebibytes);
  }
  json_error_t fault;
  json_t *loaded = json_load_file(path, JSON_REJECT_DUPLICATES, &fault);
  if (!loaded) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s, line %d: %s", path, fault.line,
                          fault.text);
  }
  if (json_integer_value(json_object_get(loaded, "version")) != version) {
    json_decref(loaded);
    return cone_error_set(error, CONE_UNSUPPORTED, "%s: its \"version\" must be %d", path, version);
  }
  *json = loaded;
  return CONE_OK;
}
