/* From a description to the flats, the dark image and the open-beam level. */
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/flats/air_level.h"
#include "recon/io/scan/flats.h"
#include "recon/io/scanners/description.h"
#include "recon/io/scanners/flat_search.h"

static cone_status seek(cone_io_description *description, cone_io_flat_kind kind, int is_given,
                        cone_error *error) {
  if (!description->seek_flats || (is_given && !description->options->levels_given[kind])) {
    return CONE_OK;
  }
  cone_io_file_list files = {0};
  cone_status status = cone_io_description_find_flats(description, kind, &files, error);
  if (status == CONE_OK && files.count > 0) {
    cone_io_description_pass_over(description, kind, files.paths[0]);
    status = is_given ? CONE_OK : cone_io_scan_load_flats(description->scan, kind, &files, error);
  }
  cone_io_file_list_free(&files);
  return status;
}

/* Real numbers may be either intensities or line integrals, whose air is dark. */
static cone_status take_from_air(cone_io_description *description, cone_error *error) {
  const cone_io_stack *stack = &description->scan->stack;
  cone_corrections *corrections = &description->scan->corrections;
  cone_io_air air;
  CONE_TRY(cone_io_measure_air_level(stack, &air, error));
  const int real = stack->stored_type == CONE_FLOAT32 || stack->stored_type == CONE_FLOAT64;
  if (real && !stack->open_beam && !description->are_intensities && !corrections->dark) {
    if (!air.bright_edges) {
      return CONE_OK;
    }
    cone_warn(description->logger, "taken-as-intensities",
              "%s: the views are brightest at their edges, so they are taken as "
              "intensities; pass `nolineint` if they are line integrals",
              description->path);
  }
  if (!(air.level > 0)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: the views show no open beam; give it with `flat` or `i0`",
                          description->path);
  }
  const int may_vary = description->monitor || description->options->normalises;
  if (air.doubt && !(may_vary && air.doubt == CONE_IO_AIR_VARIES)) {
    cone_warn(
        description->logger, "no-air",
        "%s: has no flats, and the open beam is guessed as %.6g from views that %s; give it "
        "with `flat` or `i0`",
        description->path, air.level,
        air.doubt == CONE_IO_AIR_VARIES
            ? "differ much in their brightest parts, as without air or under a flickering source"
            : "seem to show no air, so the volume would be too light");
  }
  corrections->logarithm = 1;
  corrections->open_beam = air.level;
  return CONE_OK;
}

/* With flats, the reader has set description->open_beam to the monitor's reading during them.
 * Otherwise the level goes with its mean reading. */
static cone_status follow_monitor(cone_io_description *description, cone_error *error) {
  cone_corrections *corrections = &description->scan->corrections;
  const int64_t views = description->scan->stack.view_count;
  double mean = 0;
  for (int64_t view = 0; view < views; ++view) {
    if (!(description->monitor[view] > 0)) {
      cone_warn(description->logger, "monitor-unused",
                "%s: the beam monitor has no reading for view %lld, and is not used",
                description->path, (long long)view);
      return CONE_OK;
    }
    mean += description->monitor[view] / (double)views;
  }
  double *levels = cone_io_scan_allocate(description->scan, views, sizeof *levels, error);
  for (int64_t view = 0; levels && view < views; ++view) {
    levels[view] =
        description->monitor[view] * (corrections->flats ? 1 : corrections->open_beam / mean);
  }
  corrections->open_beams = levels;
  return levels ? CONE_OK : CONE_OUT_OF_MEMORY;
}

cone_status cone_io_description_make_open_beam(cone_io_description *description,
                                               cone_error *error) {
  const cone_io_folder_options *options = description->options;
  cone_corrections *corrections = &description->scan->corrections;
  CONE_TRY(seek(description, CONE_IO_DARK, options->dark_given, error));
  CONE_TRY(seek(description, CONE_IO_FLAT, options->open_beam_given, error));
  if (options->open_beam_given || options->measures_levels) {
    return CONE_OK;
  }
  if (corrections->flats || description->open_beam > 0) {
    corrections->logarithm = 1;
    corrections->open_beam =
        description->open_beam > 0 ? description->open_beam : corrections->open_beam;
  } else {
    CONE_TRY(take_from_air(description, error));
  }
  if (description->monitor && corrections->logarithm &&
      (!corrections->flats || description->open_beam > 0)) {
    return follow_monitor(description, error);
  }
  return CONE_OK;
}
