#include "recon/io/scanners/unknown_keys.h"

#include <stdio.h>
#include <string.h>

#include "hal/base.h"

#define GEOMETRY_WORDS                                                                             \
  " offset shift tilt roll yaw slant skew shear rot rotation rotate rotated flip flipped mirror "  \
  "mirrored crop stitch stitching wobble translation curved curvature "

/* A key with one of these names turns its section on. */
#define SWITCHES " active enable enabled on use used "
#define TRUE_WORDS " on yes true enabled active "

enum { MOST_WARNINGS = 8 };

/* The first stems name a helix, which is no other orbit if the scan is read as one. */
static int names_another_orbit(const cone_io_description *description, const char *text) {
  enum { HELICAL_STEMS = 3 };

  static const char *const stems[] = {"helix", "helic", "spiral", "lamino", "planarct", "tomosyn"};
  const int is_helical = description->scan->is_helical || description->options->is_helical;
  int found = 0;
  for (size_t k = is_helical ? HELICAL_STEMS : 0; k < sizeof stems / sizeof *stems; ++k) {
    found |= cone_io_span_contains(cone_io_span_of(text), stems[k]);
  }
  return found;
}

static int is_set(const char *value) {
  double number = 0;
  cone_io_span first = cone_io_span_of(value);
  first.length = (int)strcspn(value, " "); /* a unit or a remark may follow */
  return cone_io_span_number(first, &number) ? number != 0 : cone_io_is_listed(first, TRUE_WORDS);
}

static int is_harmless(const cone_io_scanner *scanner, const cone_io_entry *entry) {
  char key[CONE_IO_MAX_METADATA_NAME + sizeof "||"],
      section[CONE_IO_MAX_METADATA_NAME + sizeof "|[]|"];
  (void)snprintf(key, sizeof key, "|%s|", entry->key);
  (void)snprintf(section, sizeof section, "|[%s]|", entry->section);
  const cone_io_span list = cone_io_span_of(scanner->harmless ? scanner->harmless : "");
  return cone_io_span_contains(list, key) || cone_io_span_contains(list, section);
}

cone_status cone_io_description_check_unknown_keys(const cone_io_description *description,
                                                   const cone_io_scanner *scanner,
                                                   cone_error *error) {
  int warnings = 0;
  for (int64_t k = 0; k < description->metadata.count; ++k) {
    const cone_io_entry *entry = &description->metadata.entries[k];
    if (entry->was_asked || is_harmless(scanner, entry)) {
      continue;
    }
    const cone_io_span key = cone_io_span_of(entry->key);
    const char *name = cone_io_is_listed(key, SWITCHES) ? entry->section : entry->key;
    const int names_a_mode = cone_io_has_word(key, " trajectory orbit mode type motion ");
    char what[CONE_MESSAGE_SIZE / 2];
    (void)snprintf(what, sizeof what, "%.80s=%.40s in [%.80s]", entry->key, entry->value,
                   entry->section);
    if ((names_another_orbit(description, name) && is_set(entry->value)) ||
        (names_a_mode && names_another_orbit(description, entry->value))) {
      (void)snprintf(what + strlen(what), sizeof what - strlen(what),
                     ", a helical orbit with no `helix` or another orbit,");
      CONE_TRY(cone_io_description_refuse(description, name, what, error));
    } else if (is_set(entry->value) && warnings < MOST_WARNINGS &&
               (cone_io_has_word(cone_io_span_of(name), GEOMETRY_WORDS) ||
                (scanner->geometry_section &&
                 cone_io_same_name(entry->section, scanner->geometry_section)))) {
      ++warnings;
      cone_warn(description->logger, "unknown-key",
                "%s: %s may change the geometry, and is not understood; check a slice",
                description->path, what);
    }
  }
  return CONE_OK;
}
