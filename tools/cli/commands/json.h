/* Reading the library's JSON, to print it as text. */
#ifndef TOOLS_CLI_COMMANDS_JSON_H
#define TOOLS_CLI_COMMANDS_JSON_H

#include <jansson.h>
#include <stdio.h>

#include "conebeam/io/text.h"
#include "tools/cli/base.h"

/* Takes over `text`, and prints it as it is or through `print`. */
static inline cone_status cli_show(char *text, int as_json, void (*print)(const json_t *),
                                   cone_error *error) {
  json_t *json = as_json ? NULL : json_loads(text, 0, NULL);
  if (json) {
    print(json);
  } else if (as_json) {
    puts(text);
  }
  const cone_status status = as_json || json ? CONE_OK : cli_out_of_memory(error);
  json_decref(json);
  cone_text_free(text);
  return status;
}

static inline double cli_number_of(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

static inline double cli_item_of(const json_t *object, const char *key, size_t index) {
  return json_number_value(json_array_get(json_object_get(object, key), index));
}

/* NULL for null. */
static inline const char *cli_text_of(const json_t *object, const char *key) {
  return json_string_value(json_object_get(object, key));
}

static inline int cli_is(const json_t *object, const char *key) {
  return json_is_true(json_object_get(object, key));
}

#endif
