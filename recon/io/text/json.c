#include "recon/io/text/json.h"

#include <math.h>
#include <string.h>

#include "conebeam/io/text.h"
#include "hal/base.h"
#include "recon/io/files/disk.h"

json_t *cone_json_text(const char *text) {
  if (!text) {
    return json_null();
  }
  json_t *string = json_string(text);
  if (!string) {
    char *printable = cone_text_printable(text);
    string = json_string(printable);
    cone_text_free(printable);
  }
  return string;
}

json_t *cone_json_texts(const char *const *texts, int64_t count) {
  json_t *array = json_array();
  for (int64_t index = 0; index < count; index++) {
    json_array_append_new(array, cone_json_text(texts[index]));
  }
  return array;
}

json_t *cone_json_real(double value) {
  return isfinite(value) ? json_real(value) : json_null();
}

json_t *cone_json_reals(const double *values, int64_t count) {
  json_t *array = json_array();
  for (int64_t index = 0; index < count; index++) {
    json_array_append_new(array, cone_json_real(values[index]));
  }
  return array;
}

json_t *cone_json_integers(const int64_t *values, int64_t count) {
  json_t *array = json_array();
  for (int64_t index = 0; index < count; index++) {
    json_array_append_new(array, json_integer(values[index]));
  }
  return array;
}

cone_status cone_json_dump(json_t *json, int form, char **text, cone_error *error) {
  *text = json_dumps(json, JSON_INDENT(2) | form);
  json_decref(json);
  return *text ? CONE_OK : cone_io_out_of_memory(error);
}

static cone_status write_text(const char *path, const void *text, cone_error *error) {
  const int64_t size = (int64_t)strlen(text);
  return cone_io_create_file(path, text, size, size, error);
}

cone_status cone_json_save(const char *path, const char *text, cone_error *error) {
  return cone_io_replace_file_lazily(path, write_text, text, error);
}

cone_status cone_json_load(const char *path, int version, int most_mebibytes, json_t **json,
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
