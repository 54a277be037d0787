#include "recon/io/text/metadata.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "conebeam/image.h"
#include "hal/base.h"
#include "recon/io/files/files.h"

static cone_status make_room(cone_io_metadata *metadata, cone_error *error) {
  if (metadata->count == CONE_IO_MAX_METADATA_ENTRIES) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has more than the limit of %d values",
                          CONE_IO_MAX_METADATA_ENTRIES);
  }
  if (metadata->count == metadata->capacity) {
    const int64_t capacity = 2 * metadata->capacity + 1;
    cone_io_entry *entries = realloc(metadata->entries, (size_t)capacity * sizeof *entries);
    if (!entries) {
      return cone_io_out_of_memory(error);
    }
    metadata->entries = entries;
    metadata->capacity = capacity;
  }
  return CONE_OK;
}

cone_status cone_io_metadata_add(cone_io_metadata *metadata, const char *section, const char *key,
                                 cone_io_span value, cone_error *error) {
  const size_t section_size = strlen(section) + 1;
  const size_t key_size = strlen(key) + 1;
  value = cone_io_trimmed(value);
  if (value.length == 0) {
    return CONE_OK;
  }
  if (section_size > CONE_IO_MAX_METADATA_NAME + 1 || key_size > CONE_IO_MAX_METADATA_NAME + 1) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "a name is over the limit of %d bytes",
                          CONE_IO_MAX_METADATA_NAME);
  }
  CONE_TRY(make_room(metadata, error));
  char *block = calloc(section_size + key_size + (size_t)value.length + 1, 1);
  if (!block) {
    return cone_io_out_of_memory(error);
  }
  cone_io_entry *entry = &metadata->entries[metadata->count++];
  entry->was_asked = 0;
  entry->section = memcpy(block, section, section_size);
  entry->key = memcpy(block + section_size, key, key_size);
  entry->value = memcpy(block + section_size + key_size, value.start, (size_t)value.length);
  return CONE_OK;
}

void cone_io_metadata_free(cone_io_metadata *metadata) {
  for (int64_t k = 0; k < metadata->count; ++k) {
    free(metadata->entries[k].section);
  }
  free(metadata->entries);
  *metadata = (cone_io_metadata){0};
}

const char *cone_io_metadata_text(const cone_io_metadata *metadata, const char *section,
                                  const char *key) {
  const char *value = NULL;
  for (int64_t k = 0; k < metadata->count; ++k) {
    cone_io_entry *entry = &metadata->entries[k];
    if (cone_io_same_name(entry->key, key) &&
        (!section || cone_io_same_name(entry->section, section))) {
      entry->was_asked = 1;
      value = value ? value : entry->value;
    }
  }
  return value;
}

static cone_status read_field(const cone_io_metadata *metadata, const cone_io_field *field,
                              cone_error *error) {
  const char *text = cone_io_metadata_text(metadata, field->section, field->key);
  if (!text) {
    return field->demand == CONE_IO_OPTIONAL
               ? CONE_OK
               : cone_error_set(error, CONE_INVALID_ARGUMENT, "%s is missing%s%s", field->key,
                                field->section ? " from " : "",
                                field->section ? field->section : "");
  }
  double value = 0;
  const char *expected = NULL;
  if (!cone_io_span_number(cone_io_span_of(text), &value)) {
    expected = "a number";
  } else if (field->demand == CONE_IO_POSITIVE && value <= 0) {
    expected = "above 0";
  } else if (field->demand == CONE_IO_COUNT &&
             (value < 1 || value > CONE_MAX_VIEWS || value != floor(value))) {
    expected = "a whole number from 1 to a million";
  }
  if (expected) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s is \"%.60s\", and must be %s",
                          field->key, text, expected);
  }
  *field->value = value;
  return CONE_OK;
}

cone_status cone_io_metadata_numbers(const cone_io_metadata *metadata, const cone_io_field *fields,
                                     cone_error *error) {
  for (; fields->key; ++fields) {
    CONE_TRY(read_field(metadata, fields, error));
  }
  return CONE_OK;
}
