/* The table of formats, and what a request for a volume comes to. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/files/disk.h"
#include "recon/io/files/file_list.h"
#include "recon/io/writers/bands.h"
#include "recon/io/writers/format.h"

enum {
  FILE_OVERHEAD = 8192, /* a header, and the rest of the last block */
  LEAST_DIGITS = 4
};

extern const cone_io_format cone_io_format_mha, cone_io_format_mhd, cone_io_format_nrrd,
    cone_io_format_nifti, cone_io_format_nifti_gzip, cone_io_format_tiff, cone_io_format_tiff_stack,
    cone_io_format_png_stack, cone_io_format_dicom, cone_io_format_zarr, cone_io_format_nhdr,
    cone_io_format_vtk;

typedef struct ending {
  const char *extension;
  const cone_io_format *file;   /* for NAME.extension */
  const cone_io_format *series; /* for FOLDER/NAME%04d.extension */
  const char *companion;        /* the extension of a second file that is written */
} ending;

static const ending endings[] = {
    {".mha", &cone_io_format_mha, NULL, NULL},
    {".mhd", &cone_io_format_mhd, NULL, ".raw"},
    {".nrrd", &cone_io_format_nrrd, NULL, NULL},
    {".nii", &cone_io_format_nifti, NULL, NULL},
    {".nii.gz", &cone_io_format_nifti_gzip, NULL, NULL},
    {".tif", &cone_io_format_tiff, &cone_io_format_tiff_stack, NULL},
    {".tiff", &cone_io_format_tiff, &cone_io_format_tiff_stack, NULL},
    {".dcm", &cone_io_format_dicom, &cone_io_format_dicom, NULL},
    {".zarr", &cone_io_format_zarr, NULL, NULL},
    {".png", NULL, &cone_io_format_png_stack, NULL},
    {".nhdr", &cone_io_format_nhdr, NULL, ".raw"},
    {".vtk", &cone_io_format_vtk, NULL, NULL},
};

#define ENDINGS (sizeof endings / sizeof *endings)

static const ending *find_ending(const char *path) {
  for (const ending *row = endings; row < endings + ENDINGS; row++) {
    if (cone_io_has_extension(path, row->extension)) {
      return row;
    }
  }
  return NULL;
}

/* Readers of the header would take these for a pattern, a list of files, another field or padding.
 */
static cone_status check_companion(const char *name, cone_error *error) {
  if (strpbrk(name, "%\n\r") || strncmp(name, "LIST", strlen("LIST")) == 0 ||
      strchr(" \t=:", name[0])) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "a header cannot name the file '%s'; use .mha, .nrrd or another name",
                          name);
  }
  return CONE_OK;
}

static const cone_io_format *find_format(const char *name) {
  for (const ending *row = endings; row < endings + ENDINGS; row++) {
    if (row->file && strcmp(row->file->name, name) == 0) {
      return row->file;
    }
    if (row->series && strcmp(row->series->name, name) == 0) {
      return row->series;
    }
  }
  return NULL;
}

typedef struct name_list {
  char text[256];
} name_list;

static name_list list_extensions(void) {
  name_list list = {0};
  int64_t length = 0;
  for (const ending *row = endings; row < endings + ENDINGS; row++) {
    if (row->file) {
      length +=
          cone_io_print(list.text + length, sizeof list.text - length, "%s, ", row->extension);
    }
  }
  cone_io_print(list.text + length, sizeof list.text - length,
                "FOLDER/ for a TIFF stack or FOLDER/%%04d.png");
  return list;
}

/* Returns nonzero if `name` holds a number in the way of slice%04d.tif. */
static int parse_series(const char *name, cone_io_series *series) {
  const char *percent = strchr(name, '%');
  if (!percent) {
    return 0;
  }
  const size_t width = strspn(percent + 1, "0123456789");
  if (width > 2 || percent[1 + width] != 'd') {
    return 0;
  }
  snprintf(series->prefix, sizeof series->prefix, "%.*s", (int)(percent - name), name);
  series->digits = (int)strtol(percent + 1, NULL, 10);
  snprintf(series->suffix, sizeof series->suffix, "%s", percent + width + 2);
  return 1;
}

static void name_series(cone_io_target *target, const char *suffix) {
  const int digits = snprintf(NULL, 0, "%lld", (long long)target->grid.size[2] - 1);
  target->series = (cone_io_series){.prefix = "slice_", .digits = cone_max(digits, LEAST_DIGITS)};
  snprintf(target->series.suffix, sizeof target->series.suffix, "%s", suffix);
}

/* Returns nonzero if there were any. */
static int drop_final_slashes(char *path) {
  const size_t whole = strlen(path);
  size_t length = whole;
  while (length > 0 && path[length - 1] == '/') {
    path[--length] = '\0';
  }
  return length < whole;
}

/* Sets the format, the final path and the names in a series. */
static cone_status choose_format(const cone_io_output *output, cone_io_setup *setup,
                                 cone_error *error) {
  const cone_io_format *named = output->format ? find_format(output->format) : NULL;
  if (output->format && !named) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "there is no output format called '%s'",
                          output->format);
  }
  char *path = setup->plan.path;
  CONE_TRY(cone_io_make_path(path, error, "%s", output->path));
  const int had_slash = drop_final_slashes(path);
  const ending *row = find_ending(path);
  const char *name = cone_io_base_name(path);
  if (row && row->series && parse_series(name, &setup->target.series)) {
    setup->format = row->series;
    path[name - path] = '\0';
    drop_final_slashes(path);
  } else if (named && named->is_folder) {
    setup->format = named;
  } else if (row && row->file && (row->file->is_folder || !had_slash)) {
    setup->format = row->file;
  } else if (had_slash) {
    setup->format = &cone_io_format_tiff_stack;
  } else {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "cannot tell a volume format from the name '%s'; use %s", output->path,
                          list_extensions().text);
  }
  if (named && named != setup->format) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the name '%s' does not suit the format %s",
                          output->path, named->name);
  }
  if (setup->format->series_suffix && !setup->target.series.suffix[0]) {
    name_series(&setup->target, setup->format->series_suffix);
  }
  if (row && row->companion && !setup->format->is_folder) {
    const int stem = (int)(strlen(path) - strlen(row->extension));
    CONE_TRY(cone_io_make_path(setup->plan.companion, error, "%.*s%s", stem, path, row->companion));
    return check_companion(cone_io_base_name(setup->plan.companion), error);
  }
  return CONE_OK;
}

/* A header names its data file with no folder, so that file goes beside the header itself, and not
 * beside a link to it. */
static cone_status place_companion(cone_io_setup *setup, cone_error *error) {
  if (!setup->plan.companion[0]) {
    return CONE_OK;
  }
  const char *header = setup->destination;
  char beside[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_make_path(beside, error, "%.*s%s", (int)(cone_io_base_name(header) - header),
                             header, cone_io_base_name(setup->plan.companion)));
  memcpy(setup->plan.companion, beside, sizeof beside);
  return cone_io_follow_links(beside, setup->companion_destination, error);
}

static cone_status place_files(const cone_io_output *output, cone_io_setup *setup,
                               cone_error *error) {
  cone_io_output_plan *plan = &setup->plan;
  const char *name = cone_io_base_name(plan->path);
  if (!name[0] || strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the slices of '%s' need a folder of their own, with a name",
                          output->path);
  }
  CONE_TRY(cone_io_follow_links(plan->path, setup->destination, error));
  CONE_TRY(place_companion(setup, error));
  CONE_TRY(cone_io_make_path(plan->partial, error, "%s.partial", setup->destination));
  CONE_TRY(cone_io_make_path(setup->target.path, error, "%s/new/%s", plan->partial, name));
  return cone_io_make_path(setup->target.scratch, error, "%s/scratch", plan->partial);
}

static cone_status check_grid(const cone_io_setup *setup, cone_error *error) {
  const int64_t limit =
      setup->format->largest_size ? setup->format->largest_size : CONE_MAX_GRID_SIZE;
  for (int axis = 0; axis < 3; axis++) {
    const int64_t size = setup->target.grid.size[axis];
    if (size < 1 || size > limit) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "%s: a side of the volume has %lld voxels, and the format %s takes 1 "
                            "to %lld",
                            setup->plan.path, (long long)size, setup->format->name,
                            (long long)limit);
    }
  }
  return CONE_OK;
}

static cone_status choose_levels(const cone_io_output *output, cone_io_setup *setup,
                                 cone_error *error) {
  cone_io_target *target = &setup->target;
  const double low = output->range[0], high = output->range[1];
  const int is_signed = output->hounsfield && low == high && !setup->format->only_unsigned;
  if (output->type != CONE_FLOAT32 && output->type != CONE_UINT16 &&
      !(output->type == CONE_INT16 && is_signed)) {
    return cone_error_set(
        error, CONE_INVALID_ARGUMENT,
        "the `type` of a volume is float32 or uint16, or with `hounsfield` int16, which PNG lacks");
  }
  if (!isfinite(high - low) || low > high) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the range of a 16-bit volume must rise, not go from %g to %g", low,
                          high);
  }
  target->type = setup->format->only_16_bit ? CONE_UINT16 : output->type;
  target->hounsfield = output->hounsfield;
  target->unit = cone_io_output_unit(output);
  target->slope = 1;
  if (target->type == CONE_FLOAT32) {
    return CONE_OK;
  }
  if (is_signed) {
    target->type = CONE_INT16;
  } else if (low < high) {
    cone_io_set_range(target, low, high);
  } else if (output->hounsfield) {
    cone_io_set_range(target, INT16_MIN, INT16_MAX);
  } else {
    setup->plan.needs_extremes = 1;
    setup->lacks_extremes = !output->has_extremes;
    cone_io_set_range(target, output->extremes[0], output->extremes[1]);
  }
  return CONE_OK;
}

static void count_needs(cone_io_setup *setup) {
  const cone_io_format *format = setup->format;
  const cone_io_target *target = &setup->target;
  const int64_t *size = target->grid.size;
  const int64_t float_slice = size[0] * size[1] * (int64_t)sizeof(float);
  cone_io_output_plan *plan = &setup->plan;
  plan->format = format->name;
  plan->type = target->type;
  plan->disk = (format->disk ? format->disk(target) : cone_io_volume_bytes(target)) +
               FILE_OVERHEAD * (format->write_slice ? size[2] : 1) +
               (setup->staged ? float_slice * size[2] : 0);
  /* A band is rounded up to whole rows, and its float32 values may be twice its pixels. */
  const int64_t band = cone_io_band_rows(target) * size[0] * cone_pixel_size(target->type);
  const int64_t own = format->memory ? format->memory(target) : 0;
  plan->write_memory = (cone_io_converts(target) ? band : 0) + (format->write_slice ? own : 0);
  plan->commit_memory = 3 * band + own;
}

cone_status cone_io_get_setup(const cone_io_output *output, cone_io_setup *setup,
                              cone_error *error) {
  *setup = (cone_io_setup){.target = {.grid = output->grid,
                                      .slab_axis = output->slab_axis,
                                      .patient_position = output->patient_position,
                                      .allocator = output->allocator}};
  CONE_TRY(choose_format(output, setup, error));
  CONE_TRY(place_files(output, setup, error));
  CONE_TRY(check_grid(setup, error));
  CONE_TRY(choose_levels(output, setup, error));
  const cone_io_format *format = setup->format;
  if (output->patient_position != CONE_IO_NO_PATIENT && format != &cone_io_format_dicom) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "`patient_position` is for DICOM alone");
  }
  setup->target.is_big_endian = format->is_big_endian;
  setup->staged = setup->lacks_extremes || (format->write_slice && output->slab_axis != 2);
  const int64_t memory = output->memory > 0 ? output->memory : cone_hal_free_memory();
  setup->target.memory = memory;
  count_needs(setup);
  setup->target.threads =
      (int32_t)cone_max(cone_min(cone_hal_processors(), memory / setup->plan.commit_memory), 1);
  return format->describe ? format->describe(&setup->target, error) : CONE_OK;
}

cone_status cone_io_output_get_plan(const cone_io_output *output, cone_io_output_plan *plan,
                                    cone_error *error) {
  cone_io_setup setup;
  CONE_TRY(cone_io_get_setup(output, &setup, error));
  *plan = setup.plan;
  return CONE_OK;
}
