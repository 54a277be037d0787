/* One image file of any format, and the table of those formats. */
#ifndef RECON_IO_READERS_IMAGE_FILE_H
#define RECON_IO_READERS_IMAGE_FILE_H

#include <stdint.h>

#include "conebeam/host.h"
#include "conebeam/image.h"
#include "conebeam/status.h"
#include "recon/io/readers/reading.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_io_image_format cone_io_image_format;

/* An open file holds no descriptor, so that a series may have any number of them. */
typedef struct cone_io_image_file {
  const cone_io_image_format *format;
  char *path;
  cone_allocator allocator;
  cone_io_reading reading;

  /* The format's `open` sets the rest. It finds a grid of one unit pixel at the origin, and zeros.
   */
  cone_grid grid;       /* size[2] counts the views or slices */
  cone_pixel_type type; /* of what `read` delivers */
  int whole_views;      /* nonzero if a band of rows costs as much to read as the whole view */
  int64_t read_memory;  /* bytes that one call of `read` needs for itself */
  double open_beam;     /* see cone_io_stack; if left 0, uint16 pixels get 65535 */
  double white_level;   /* see cone_io_stack */
  int64_t border;       /* see cone_io_stack */
  char *data_path;      /* from malloc, if the pixels are in a file of their own */
  void *state;          /* the format's own */
} cone_io_image_file;

/* To add a format, write one of these and add it to the table in image_file.c. The caller puts the
 * file's name in front of each error, and checks the sizes against the library's limits. */
struct cone_io_image_format {
  const char *const *extensions; /* such as ".tif", in any letter case; NULL ends the list */
  /* Reads the header, and checks that the file is long enough for it. Called from many threads. */
  cone_status (*open)(cone_io_image_file *file, cone_error *error);
  /* Stores a rectangle of one view, packed. Called from many threads, on one file too. */
  cone_status (*read)(const cone_io_image_file *file, const cone_region *region, void *pixels,
                      cone_error *error);
  /* Frees a state that is not NULL, even after a failed `open`. NULL stands for free. */
  void (*close)(void *state);
  /* Whether the file only pads a series and has no pixels by design. May be NULL. */
  int (*is_padding)(const char *path);
  /* Nonzero if such files often lie in a scan's folder and are not its views: photographs, slices,
   * meshes. They count only where there are no others. */
  int is_secondary;
};

extern const cone_io_image_format cone_io_bmp_format;
extern const cone_io_image_format cone_io_dicom_format;
extern const cone_io_image_format cone_io_hnc_format;
extern const cone_io_image_format cone_io_itk_format; /* MetaImage, NRRD and NIfTI */
extern const cone_io_image_format cone_io_jpeg_format;
extern const cone_io_image_format cone_io_png_format;
extern const cone_io_image_format cone_io_raw_format;
extern const cone_io_image_format cone_io_tiff_format;
extern const cone_io_image_format cone_io_vtk_format;

/* The format that the name's extension stands for, or NULL. */
const cone_io_image_format *cone_io_image_format_of(const char *path);

/* Whether the name is that of a secondary format. */
int cone_io_is_secondary(const char *path);

/* `allocator` may be NULL. On failure the file is left zeroed. */
cone_status cone_io_image_file_open(const char *path, const cone_allocator *allocator,
                                    cone_io_image_file *file, cone_error *error);

/* The same with what the user says about the file. `reading` may be NULL. */
cone_status cone_io_image_file_open_as(const char *path, const cone_io_reading *reading,
                                       const cone_allocator *allocator, cone_io_image_file *file,
                                       cone_error *error);

/* Reads a rectangle of one view (size[2] is 1), packed, in the file's own type. Thread-safe. */
cone_status cone_io_image_file_read(const cone_io_image_file *file, const cone_region *region,
                                    void *pixels, cone_error *error);

/* The same, as float32. */
cone_status cone_io_image_file_read_floats(const cone_io_image_file *file,
                                           const cone_region *region, float *pixels,
                                           cone_error *error);

/* Accepts a zeroed file, and leaves one. */
void cone_io_image_file_close(cone_io_image_file *file);

/* Fails if the size is empty or past the library's limits. Sizes that pass do not overflow. */
cone_status cone_io_check_image_size(const int64_t size[3], cone_error *error);

/* The failure for an image with several values a pixel. */
cone_status cone_io_refuse_colour(cone_error *error);

/* For formats that decode whole views: copies the rectangle of `region` out of such a view. */
void cone_io_copy_rectangle(const void *view, int64_t columns, cone_pixel_type type,
                            const cone_region *region, void *pixels);

CONE_END_DECLARATIONS

#endif
