/* Text from outside, made safe for a terminal and for JSON. */
#define _GNU_SOURCE

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <utf8proc.h>

#include "conebeam/io/text.h"

#define ESCAPE_LENGTH 4 /* of \xNN */

char *cone_text_printable(const char *text) {
  const char *text_end = strchr(text, '\0');
  char *copy = malloc(ESCAPE_LENGTH * (size_t)(text_end - text) + 1), *end = copy;
  if (!copy) {
    return NULL;
  }
  while (text < text_end) {
    utf8proc_int32_t character;
    const utf8proc_ssize_t length =
        utf8proc_iterate((const utf8proc_uint8_t *)text, text_end - text, &character);
    if (length > 0 && utf8proc_category(character) != UTF8PROC_CATEGORY_CC) {
      end = mempcpy(end, text, (size_t)length);
      text += length;
    } else {
      end += snprintf(end, ESCAPE_LENGTH + 1, "\\x%02x", (unsigned char)*text++);
    }
  }
  *end = '\0';
  return copy;
}

void cone_text_free(char *text) {
  free(text);
}
