/* The named values of an INI or XML file. Names are compared by cone_io_same_name. */
#ifndef RECON_IO_TEXT_METADATA_H
#define RECON_IO_TEXT_METADATA_H

#include <stdint.h>

#include "conebeam/status.h"
#include "recon/io/text/text.h"

CONE_BEGIN_DECLARATIONS

#define CONE_IO_MAX_METADATA_BYTES (4 << 20)
#define CONE_IO_MAX_METADATA_ENTRIES 100000
#define CONE_IO_MAX_METADATA_DEPTH 64
#define CONE_IO_MAX_METADATA_NAME 255

/* In XML, the section of an attribute is its element, and that of an element is its parent. */
typedef struct cone_io_entry {
  char *section; /* from malloc; the other two lie in the same block */
  const char *key;
  const char *value;
  int was_asked; /* nonzero once cone_io_metadata_text has been asked for it */
} cone_io_entry;

/* Zeroed, it is empty. */
typedef struct cone_io_metadata {
  cone_io_entry *entries;
  int64_t count, capacity;
} cone_io_metadata;

/* Each adds to the metadata, which must be freed after a failure too. */
typedef cone_status cone_io_metadata_parser(cone_io_span text, cone_io_metadata *metadata,
                                            cone_error *error);
cone_io_metadata_parser cone_io_parse_ini;
cone_io_metadata_parser cone_io_parse_xml;

cone_status cone_io_metadata_add(cone_io_metadata *metadata, const char *section, const char *key,
                                 cone_io_span value, cone_error *error);

void cone_io_metadata_free(cone_io_metadata *metadata);

/* The first such value that is not empty, or NULL. A NULL section stands for any. */
const char *cone_io_metadata_text(const cone_io_metadata *metadata, const char *section,
                                  const char *key);

typedef enum cone_io_demand {
  CONE_IO_OPTIONAL, /* if it is absent, the variable keeps its value */
  CONE_IO_REQUIRED,
  CONE_IO_POSITIVE, /* required too */
  CONE_IO_COUNT     /* a whole number from 1 to CONE_MAX_VIEWS */
} cone_io_demand;

typedef struct cone_io_field {
  const char *section;
  const char *key; /* NULL ends a table */
  cone_io_demand demand;
  double *value;
} cone_io_field;

cone_status cone_io_metadata_numbers(const cone_io_metadata *metadata, const cone_io_field *fields,
                                     cone_error *error);

CONE_END_DECLARATIONS

#endif
