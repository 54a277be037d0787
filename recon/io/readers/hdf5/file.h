/* The little of HDF5 that tomography files need. Errors name the dataset but not the file, except
 * those of a stack's `read`. */
#ifndef RECON_IO_READERS_HDF5_FILE_H
#define RECON_IO_READERS_HDF5_FILE_H

#include <hdf5.h>
#include <stdint.h>

#include "conebeam/status.h"
#include "recon/io/files/file_list.h"
#include "recon/io/readers/stack.h"

/* Opens the file, calls `use`, and closes it, with HDF5's own printing of errors turned off. */
typedef cone_status cone_io_hdf5_user(hid_t file, void *user, cone_error *error);
cone_status cone_io_with_hdf5(const char *path, cone_io_hdf5_user *use, void *user,
                              cone_error *error);

/* Whether the name is that of an HDF5 file. */
int cone_io_has_hdf5_extension(const char *path);

int cone_io_hdf5_exists(hid_t group, const char *name);

/* The numbers of a dataset of any shape, from malloc. If it is absent, they are NULL. */
cone_status cone_io_hdf5_numbers(hid_t group, const char *name, double **numbers, int64_t *count,
                                 cone_error *error);

/* The same in degrees, going by the dataset's `units`. */
cone_status cone_io_hdf5_angles(hid_t group, const char *name, double **angles, int64_t *count,
                                cone_error *error);

/* The dataset's first number. If it is absent, *value stays as it is. */
cone_status cone_io_hdf5_number(hid_t group, const char *name, double *value, cone_error *error);

/* The same in millimetres. Without `units` the dataset is in `unit`, or if that is NULL in error.
 */
cone_status cone_io_hdf5_length(hid_t group, const char *name, const char *unit, double *value,
                                cone_error *error);

int cone_io_hdf5_has_unit(hid_t group, const char *name);

/* Reads the attribute `vector` of a NeXus transformation. Returns 0 if there is none. */
int cone_io_hdf5_vector(hid_t group, const char *name, double vector[3]);

/* The millimetres in that unit, or NaN. */
double cone_io_hdf5_millimetres(hid_t group, const char *name, const char *unit);

#define CONE_IO_HDF5_TEXT_SIZE 64

/* A text attribute of a dataset, or "". */
void cone_io_hdf5_attribute(hid_t group, const char *name, const char *attribute,
                            char text[CONE_IO_HDF5_TEXT_SIZE]);

/* Which frames of a 3-D dataset make a stack. A 2-D dataset is one frame, or one sinogram. */
typedef struct cone_io_hdf5_frames {
  const char *name;
  int sinograms;      /* nonzero if it is indexed (row, frame, column), not (frame, row, column) */
  const double *keys; /* one for each frame, or NULL to take all */
  int64_t key_count;
  double key; /* of the frames to take */
} cone_io_hdf5_frames;

/* The stack keeps the file at `path` open. It may have no views. Close it after a failure too. */
cone_status cone_io_hdf5_open_stack(hid_t group, const char *path,
                                    const cone_io_hdf5_frames *frames,
                                    const cone_allocator *allocator, cone_io_stack *stack,
                                    cone_error *error);

/* Appends those frames of each of the named datasets to `stack`, which may be zeroed. Close it
 * after a failure too. */
cone_status cone_io_hdf5_append_stacks(hid_t group, const char *path,
                                       const cone_io_file_list *names, cone_io_hdf5_frames frames,
                                       const cone_allocator *allocator, cone_io_stack *stack,
                                       cone_error *error);

#endif
