/* Images without metadata, and images beside RTK's geometry.xml. */
#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/files/names.h"
#include "recon/io/readers/hdf5/file.h"
#include "recon/io/scanners/raw_check.h"
#include "recon/io/scanners/series.h"
#include "recon/io/wrappers/sinograms.h"

static int gives_geometry(const cone_io_folder_options *options) {
  return options->source_to_axis > 0 || options->parallel || options->vectors_path;
}

/* A geometry or a list tells how many views there are, which helps to find them. */
static cone_status read_images(cone_io_description *description, const char *geometry,
                               cone_error *error) {
  if (geometry) {
    CONE_TRY(cone_io_description_load_geometry(description, geometry, error));
    description->planned = cone_geometry_view_count(description->scan->geometry);
  } else {
    CONE_TRY(cone_io_description_load_lists(description, error));
    description->planned =
        description->listed ? description->listed : description->options->view_count;
  }
  description->scan->format = geometry ? cone_io_rtk_folder.name : cone_io_plain_folder.name;
  description->seek_flats = 1;
  return cone_io_description_find_views(description, &(cone_io_view_hints){0}, error);
}

/* Sets *found to the folder's HDF5 file that is not named as flats, or to NULL. */
static cone_status find_hdf5(const cone_io_description *description, const char **found,
                             cone_error *error) {
  *found = NULL;
  for (int64_t k = 0; k < description->files.count; ++k) {
    const char *path = description->files.paths[k];
    if (!cone_io_has_hdf5_extension(path) || cone_io_names_only_flats_or_darks(path)) {
      continue;
    }
    if (*found) {
      return cone_error_set(
          error, CONE_INVALID_ARGUMENT,
          "the scan could be %s or %s; give the path of one in place of the folder",
          cone_io_base_name(*found), cone_io_base_name(path));
    }
    *found = path;
  }
  return CONE_OK;
}

/* An HDF5 file of an unknown layout is the scan if it is named, or if the folder has no other. */
static cone_status read_plain(cone_io_description *description, cone_error *error) {
  const cone_io_folder_options *options = description->options;
  const char *hdf5 = NULL;
  if (description->named) {
    hdf5 = options->dataset || cone_io_has_hdf5_extension(description->path) ? description->path
                                                                             : NULL;
  } else if (options->dataset ||
             (!options->growing && !options->pattern.regexp && !options->reading.raw_size[0] &&
              !cone_io_may_hold_views(description->folder))) {
    CONE_TRY(find_hdf5(description, &hdf5, error));
  }
  if (hdf5) {
    description->path = hdf5;
    cone_io_file_list_free(&description->views);
    return cone_io_description_read_hdf5(description, error);
  }
  return read_images(description, gives_geometry(options) ? NULL : options->geometry_path, error);
}

cone_status cone_io_description_settle_images(cone_io_description *description, cone_error *error) {
  const cone_io_folder_options *options = description->options;
  cone_io_stack *stack = &description->scan->stack;
  const char *first = stack->files[0];
  if (options->dataset) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: is no HDF5 file, so `dataset` does not apply", first);
  }
  cone_io_check_raw_layout(description->scan);
  const int is_plain = description->scan->format == cone_io_plain_folder.name && !options->growing;
  const int is_one_image = is_plain && stack->view_count == 1 && description->planned != 1;
  if (!options->sinograms && !is_one_image) {
    const int may_be_sinograms = is_plain && description->planned != stack->view_count;
    if (may_be_sinograms && description->planned == stack->detector.size[1]) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "%s: %lld views are listed, and there are %lld images of that many "
                            "rows; if each is a sinogram, give `sinograms`",
                            description->path, (long long)description->planned,
                            (long long)stack->view_count);
    }
    if (may_be_sinograms && description->views.count > 1 &&
        cone_io_has_word(cone_io_span_of(cone_io_base_name(first)), " sino sinogram sinograms ")) {
      cone_warn(description->logger, "named-as-sinograms",
                "%s: is named as a sinogram, but is taken as a view; give `sinograms` if it is one",
                first);
    }
    return CONE_OK;
  }
  CONE_TRY(cone_io_blame(
      first, cone_io_stack_from_sinograms(stack, options->horizontal_axis, error), error));
  if (!options->sinograms) {
    cone_notice(description->logger, "taken-as-sinogram",
                "%s: is one image, so it is taken as a sinogram of %lld views, one a %s", first,
                (long long)stack->view_count, options->horizontal_axis ? "column" : "row");
  }
  if (!gives_geometry(options) && !options->geometry_path && is_plain) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: a sinogram needs `parallel`, or `sid`, `sdd` and `pixel`", first);
  }
  cone_io_description_assume_pitch(description);
  return CONE_OK;
}

static int claim_rtk(const char *path) {
  return cone_io_same_name(cone_io_base_name(path), "geometry.xml");
}

static cone_status read_rtk(cone_io_description *description, cone_error *error) {
  const cone_io_folder_options *options = description->options;
  if (!gives_geometry(options) && !options->geometry_path) {
    return read_images(description, description->path, error);
  }
  if (!options->geometry_path) {
    cone_warn(description->logger, "geometry-file-unused",
              "%s: is not used, since the settings give the geometry", description->path);
  }
  description->path = description->folder;
  return read_plain(description, error);
}

const cone_io_scanner cone_io_plain_folder = {.name = "plain images", .read = read_plain};
const cone_io_scanner cone_io_rtk_folder = {.name = "RTK", .claim = claim_rtk, .read = read_rtk};
