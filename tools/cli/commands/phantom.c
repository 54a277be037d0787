#include <stdatomic.h>
#include <stdlib.h>

#include "conebeam/io/files.h"
#include "conebeam/phantom.h"
#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/parallel.h"
#include "recon/io/readers/stack.h"
#include "recon/io/writers/writer.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/grid_flags.h"
#include "tools/cli/terminal/messages.h"
#include "tools/cli/terminal/progress.h"

#define MAX_ELLIPSOIDS 256
#define ELLIPSOID_VALUES 7
#define DEFAULT_SCALE 128

typedef struct phantom {
  cone_ellipsoid ellipsoids[MAX_ELLIPSOIDS];
  int64_t count;
} phantom;

typedef struct options {
  const char *output, *geometry;
  cli_real scale;
  phantom phantom;
  cli_grid_options grid;
} options;

static const cli_usage usage = {
    .name = "conebeam phantom",
    .summary = "Draws the Shepp-Logan head, or ellipsoids of your own. With --geometry it writes "
               "their exact projections instead, and the first two components of the grid are the "
               "detector's. Lengths are in mm.",
    .example = "conebeam phantom -o truth.mha --size 128 --spacing 2\n"
               "conebeam phantom -g geometry.xml -o projections.mha --size 256 --spacing 1.6",
};

static cone_status add_ellipsoid(const cli_flag *flag, const char *text, void *field,
                                 cone_error *error) {
  phantom *shapes = field;
  cli_list list = {0};
  CONE_TRY(cli_numbers(flag, text, &list, error));
  const double *values = list.values;
  if (list.count != ELLIPSOID_VALUES || values[3] <= 0 || values[4] <= 0 || values[5] <= 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "'%s' is not a centre, three positive semi-axes and a density", text);
  }
  if (shapes->count == MAX_ELLIPSOIDS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "over %d ellipsoids", MAX_ELLIPSOIDS);
  }
  shapes->ellipsoids[shapes->count++] = cone_ellipsoid_upright(values, values + 3, values[6]);
  return CONE_OK;
}

static const cli_flag flags[] = {
    {"output", 'o', "FILE", cli_text, offsetof(options, output), "the volume or the projections"},
    {"geometry", 'g', "FILE", cli_text, offsetof(options, geometry),
     "RTK geometry XML to project through"},
    {"phantomscale", 0, "MM", cli_positive, offsetof(options, scale),
     "the radius of the sphere that the head fits in (default 128)"},
    {"ellipsoid", 0, "X,Y,Z,A,B,C,DENSITY", add_ellipsoid, offsetof(options, phantom),
     "a centre, semi-axes and a density in 1/mm, in place of the head; repeat it for more, and "
     "their densities add"},
    {0},
};

/* The making of one image, whose slices are those of a volume or are views. */
typedef struct drawing {
  const phantom *phantom;
  const cone_geometry *geometry; /* or NULL */
  cone_grid grid;
  cone_sink sink;
  cli_progress progress;
  atomic_llong slices_done;
} drawing;

static cone_status fill_slice(const drawing *work, int64_t slice, const cone_image *image,
                              cone_error *error) {
  const phantom *shapes = work->phantom;
  cone_grid grid = work->grid;
  if (work->geometry) {
    const cone_detector detector = cone_io_detector_of(&grid);
    return cone_phantom_project(shapes->ellipsoids, shapes->count, work->geometry, &detector, slice,
                                image, error);
  }
  grid.size[2] = 1;
  for (int axis = 0; axis < 3; ++axis) {
    grid.origin[axis] += grid.direction[3 * axis + 2] * grid.spacing[2] * (double)slice;
  }
  return cone_phantom_draw(shapes->ellipsoids, shapes->count, &grid, image, error);
}

static cone_status make_slice(void *user, int64_t slice, int32_t worker, cone_error *error) {
  (void)worker;
  drawing *work = user;
  const int64_t *size = work->grid.size;
  float *pixels = malloc(size[0] * size[1] * sizeof *pixels);
  const cone_image image = cone_image_packed(pixels, CONE_FLOAT32, size[0], size[1], 1);
  cone_status status =
      pixels ? fill_slice(work, slice, &image, error) : cone_io_out_of_memory(error);
  if (status == CONE_OK) {
    const cone_region region = {{0, 0, slice}, {size[0], size[1], 1}};
    status = work->sink.write(work->sink.user, &region, pixels, error);
  }
  free(pixels);
  cli_progress_update(&work->progress, (double)++work->slices_done / (double)size[2]);
  return status;
}

static cone_status write_image(const options *given, drawing *work, cone_error *error) {
  const char *inputs[2];
  cone_io_output output = {
      .path = given->output, .grid = work->grid, .slab_axis = 2, .inputs = inputs};
  if (given->geometry) {
    inputs[output.input_count++] = given->geometry;
  }
  if (given->grid.like) {
    inputs[output.input_count++] = given->grid.like;
  }
  cone_io_writer *writer = NULL;
  CONE_TRY(cone_io_writer_open(&output, CONE_IO_WRITER_NEW, &writer, error));
  work->sink = cone_io_writer_sink(writer);
  cli_progress_start(&work->progress, work->geometry ? "projecting" : "drawing");
  cone_status status = cone_io_for_each(work->grid.size[2], 0, make_slice, work, error);
  cli_progress_finish(&work->progress);
  if (status == CONE_OK) {
    status = cone_io_writer_commit(writer, NULL, error);
  }
  cone_io_writer_close(writer);
  return status;
}

static cone_status make_image(options *given, cone_error *error) {
  if (given->phantom.count == 0) {
    cone_phantom_shepp_logan(cli_real_or(given->scale, DEFAULT_SCALE), given->phantom.ellipsoids);
    given->phantom.count = CONE_SHEPP_LOGAN_ELLIPSOIDS;
  }
  drawing work = {.phantom = &given->phantom};
  CONE_TRY(cli_apply_grid_options(&given->grid, &work.grid, error));
  cone_geometry *geometry = NULL;
  if (given->geometry) {
    CONE_TRY(cone_geometry_read_rtk_xml(given->geometry, &geometry, error));
    work.geometry = geometry;
    work.grid.size[2] = cone_geometry_view_count(geometry);
    work.grid.spacing[2] = 1;
    work.grid.origin[2] = 0;
  }
  const cone_status status = write_image(given, &work, error);
  cone_geometry_destroy(geometry);
  return status;
}

static cone_status check(const options *given, cone_error *error) {
  if (given->scale.given && given->phantom.count > 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--phantomscale is for the head, which --ellipsoid replaces");
  }
  CONE_TRY(cli_require("output", given->output != NULL, error));
  return cli_check_grid_options(&given->grid, error);
}

int cli_phantom_command(int argc, char **argv) {
  options given = {0};
  const cli_section sections[] = {{"The phantom", flags, &given},
                                  {"The grid", cli_grid_flags, &given.grid}};
  cli_words words;
  cone_error error = {0};
  const cone_status status = cli_parse(&usage, sections, 2, argc, argv, &words, &error);
  free(words.words);
  if (words.answered) {
    return CLI_EXIT_SUCCESS;
  }
  if (status != CONE_OK || check(&given, &error) != CONE_OK) {
    return cli_fail(CLI_EXIT_USAGE, &error);
  }
  return make_image(&given, &error) == CONE_OK ? CLI_EXIT_SUCCESS
                                               : cli_fail(CLI_EXIT_FAILURE, &error);
}
