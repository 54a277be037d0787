/* Images without metadata, and images beside RTK's geometry.xml. */
#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/scanners/series.h"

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

static cone_status read_plain(cone_io_description *description, cone_error *error) {
  const cone_io_folder_options *options = description->options;
  return read_images(description, gives_geometry(options) ? NULL : options->geometry_path, error);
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
