/* What a volume format provides. A new one is a cone_io_format and a row in output.c. */
#ifndef RECON_IO_WRITERS_FORMAT_H
#define RECON_IO_WRITERS_FORMAT_H

#include <stddef.h>
#include <stdint.h>

#include "hal/os/pool.h"
#include "recon/io/writers/writer.h"

#define CONE_IO_NAME_SIZE 256
#define CONE_IO_HEADER_SIZE 2048
#define CONE_IO_BAND_BYTES (INT64_C(1) << 20) /* of pixels that are converted or copied at once */
#define CONE_IO_LEVELS 65535.0                /* the largest 16-bit value */

/* The files of a series are called PREFIX, the slice's number, SUFFIX. */
typedef struct cone_io_series {
  char prefix[CONE_IO_NAME_SIZE];
  int digits;
  char suffix[CONE_IO_NAME_SIZE];
} cone_io_series;

/* The volume that a format is asked to write. */
typedef struct cone_io_target {
  cone_grid grid;
  cone_pixel_type type;
  double slope, intercept; /* value = intercept + slope * pixel; 1 and 0 unless uint16 */
  int hounsfield;
  const char *unit;
  int is_big_endian;
  int32_t slab_axis; /* the index that runs nearest the rotation axis */
  cone_io_patient_position patient_position;
  char path[CONE_IO_PATH_SIZE];    /* the file to make, or a folder that has been made */
  char scratch[CONE_IO_PATH_SIZE]; /* a folder for files that are no part of the result */
  cone_io_series series;
  char header[CONE_IO_HEADER_SIZE]; /* what `describe` put there */
  int64_t header_size;
  cone_allocator allocator;
  int64_t memory;  /* the budget of the whole job */
  int32_t threads; /* that `finish` may use */
  void *state;     /* what `open` allocated; NULL in a process that only adds pieces */
} cone_io_target;

typedef struct cone_io_bands cone_io_bands; /* see bands.h */

/* Finished slices along the slab axis, from `first` to just before `end`. */
typedef struct cone_io_stretch {
  const cone_io_target *target;
  int64_t first, end;
} cone_io_stretch;

/* Work on the files that follows the finished slices, while later ones are still being written. It
 * runs in the process that commits, and has seen every slice before `finish`. After a resume it
 * starts again from slice 0. */
typedef struct cone_io_follower {
  int64_t (*step)(const cone_io_target *target);  /* stretches begin at multiples of this */
  int64_t (*tasks)(const cone_io_target *target); /* for each stretch */
  hal_task task;                                  /* its `user` is the stretch */
} cone_io_follower;

/* A format has `write` or `write_slice`, with `read` and `holds`. A folder has `is_ours`. The other
 * functions are optional. */
typedef struct cone_io_format {
  const char *name;
  int64_t largest_size; /* along any index; 0 if the format sets no limit */
  int only_16_bit;
  int only_unsigned;
  int is_big_endian; /* `write` is given its pixels so, but `read` gives them in the usual order */
  int is_folder;
  const char *series_suffix; /* if the folder has a file for each slice: their usual extension */

  /* Bytes of disk at the peak, if much more than the pixels. */
  int64_t (*disk)(const cone_io_target *target);
  /* Bytes of memory that a thread holds in `write_slice`, the follower or `finish`, besides its
   * bands. */
  int64_t (*memory)(const cone_io_target *target);
  /* Fills in the header. It touches no file, and runs in every process that writes. */
  cone_status (*describe)(cone_io_target *target, cone_error *error);
  /* Runs once, before any `write`. */
  cone_status (*create)(const cone_io_target *target, cone_error *error);
  /* Runs after `create`, or in its stead if the work is resumed, in the process that commits. */
  cone_status (*open)(cone_io_target *target, cone_error *error);
  /* Takes a rectangle of one slice. Many threads and processes call it at once, in any order. */
  cone_status (*write)(const cone_io_target *target, const cone_region *region, const void *pixels,
                       cone_error *error);
  /* The same for a format that can only take a slice whole, from its first row to its last. */
  cone_status (*write_slice)(const cone_io_target *target, const cone_io_bands *slice,
                             cone_error *error);
  /* Gives back a rectangle of one slice that `write` took. */
  cone_status (*read)(const cone_io_target *target, const cone_region *region, void *pixels,
                      cone_error *error);
  /* Whether the files of a box that `write` took are there and have their full length. For an
   * empty box: whether those that `create` made are. */
  int (*holds)(const cone_io_target *target, const cone_region *box);
  const cone_io_follower *follower;
  /* Runs after the last `write`, and again if a run is resumed after it began. */
  cone_status (*finish)(const cone_io_target *target, cone_error *error);

  /* Whether conebeam wrote this entry of an older volume. `name` is its path within the volume's
   * `folder`. The names of a series have been checked. */
  int (*is_ours)(const char *folder, const char *name, const char *path);
} cone_io_format;

static inline int64_t cone_io_slice_bytes(const cone_io_target *target) {
  return target->grid.size[0] * target->grid.size[1] * cone_pixel_size(target->type);
}

static inline int64_t cone_io_volume_bytes(const cone_io_target *target) {
  return cone_io_slice_bytes(target) * target->grid.size[2];
}

/* Flipping this bit turns a 16-bit pixel into its level, from 0 to 65535, and back. */
static inline uint16_t cone_io_sign_bit(const cone_io_target *target) {
  return target->type == CONE_INT16 ? 0x8000 : 0;
}

/* The value that level 0 stands for. */
static inline double cone_io_lowest_value(const cone_io_target *target) {
  return target->intercept - target->slope * cone_io_sign_bit(target);
}

/* The one of three words that names the target's type. */
static inline const char *cone_io_by_type(const cone_io_target *target, const char *float32,
                                          const char *uint16, const char *int16) {
  return target->type == CONE_FLOAT32 ? float32 : target->type == CONE_UINT16 ? uint16 : int16;
}

/* The version of our own keys in TIFF and Zarr: the lowest that has the target's type. */
static inline int cone_io_keys_version(const cone_io_target *target) {
  return target->type == CONE_INT16 ? 2 : 1;
}

/* All that follows from a request. */
typedef struct cone_io_setup {
  cone_io_output_plan plan;
  /* Where the plan's path and companion lead, if they are symbolic links */
  char destination[CONE_IO_PATH_SIZE], companion_destination[CONE_IO_PATH_SIZE];
  const cone_io_format *format;
  cone_io_target target;
  int lacks_extremes; /* 16-bit levels span the volume's extremes, which are not known yet */
  int staged;         /* pieces gather in a raw file, which the format is given at commit */
} cone_io_setup;

cone_status cone_io_get_setup(const cone_io_output *output, cone_io_setup *setup,
                              cone_error *error);

/* Sets the slope and intercept of a 16-bit target. A volume with no finite value has low > high. */
void cone_io_set_range(cone_io_target *target, double low, double high);

/* The name that a file of a series has while it is written. */
cone_status cone_io_series_path(const cone_io_target *target, int64_t slice,
                                char path[CONE_IO_PATH_SIZE], cone_error *error);

/* snprintf with a decimal point in any locale. Returns the length of what fitted. */
int64_t cone_io_print(char *text, size_t size, const char *format, ...) CONE_PRINTF(3, 4);

/* Adds text to the target's header in the same way. */
void cone_io_add_to_header(cone_io_target *target, const char *format, ...) CONE_PRINTF(2, 3);

/* Sets *memory to a buffer of `size` bytes, for cone_hal_release with the target's allocator. */
cone_status cone_io_target_allocate(const cone_io_target *target, int64_t size, void **memory,
                                    cone_error *error);

/* `holds` of a series, given a test of one file. */
int cone_io_series_holds(const cone_io_target *target, const cone_region *box,
                         int (*is_whole)(const cone_io_target *target, const char *path));

/* The functions of any format that is one file: its header, then the pixels. */
cone_status cone_io_raw_create(const cone_io_target *target, cone_error *error);
cone_status cone_io_raw_write(const cone_io_target *target, const cone_region *region,
                              const void *pixels, cone_error *error);
cone_status cone_io_raw_read(const cone_io_target *target, const cone_region *region, void *pixels,
                             cone_error *error);
int cone_io_raw_holds(const cone_io_target *target, const cone_region *box);

/* The same for a format that is a header, and beside it the pixels in a .raw file. */
cone_status cone_io_detached_path(const cone_io_target *target, char path[CONE_IO_PATH_SIZE],
                                  cone_error *error);
cone_status cone_io_detached_create(const cone_io_target *target, cone_error *error);
cone_status cone_io_detached_write(const cone_io_target *target, const cone_region *region,
                                   const void *pixels, cone_error *error);
cone_status cone_io_detached_read(const cone_io_target *target, const cone_region *region,
                                  void *pixels, cone_error *error);
int cone_io_detached_holds(const cone_io_target *target, const cone_region *box);

#endif
