/* Where an HDF5 file of any layout keeps the parts of a scan. Errors do not name the file. */
#ifndef RECON_IO_SCANNERS_HDF5_LAYOUT_H
#define RECON_IO_SCANNERS_HDF5_LAYOUT_H

#include "recon/io/files/names.h"
#include "recon/io/readers/hdf5/catalog.h"

/* The values of NXtomo's image_key. */
enum { CONE_IO_KEY_VIEW = 0, CONE_IO_KEY_FLAT = 1, CONE_IO_KEY_DARK = 2 };

/* Its nodes point into the catalog. All but `first` and `entry` are NULL if the file has none. */
typedef struct cone_io_hdf5_layout {
  const cone_io_hdf5_catalog *catalog;
  cone_io_file_list frames;       /* the paths of one dataset, or of a numbered series of them */
  const cone_io_hdf5_node *first; /* of those */
  const cone_io_hdf5_node *keys;
  const cone_io_hdf5_node *entry, *detector, *sample, *source, *monitor;
  int is_standard; /* nonzero if the frames and their keys are where NXtomo puts them */
} cone_io_hdf5_layout;

/* The node that the user names, or the root if `name` is NULL. */
cone_status cone_io_hdf5_named(const cone_io_hdf5_catalog *catalog, const char *name,
                               const cone_io_hdf5_node **found, cone_error *error);

/* Finds the frames in `scope`, which is a group or the dataset itself. If there are several, the
 * error says to name one with `how`. Free layout->frames after a failure too. */
cone_status cone_io_hdf5_find_layout(const cone_io_hdf5_catalog *catalog,
                                     const cone_io_hdf5_node *scope, const char *how,
                                     cone_io_hdf5_layout *layout, cone_error *error);

/* The list of `count` angles that belongs to the frames, or NULL. Fails if there are two. */
cone_status cone_io_hdf5_find_angles(const cone_io_hdf5_layout *layout, hid_t file, int64_t count,
                                     const cone_io_hdf5_node **angles, cone_error *error);

/* Appends the paths of the datasets in `scope` that are named as flats or darks and whose frames
 * have this many columns. Words that are also in `views`, the views' path or "", do not count. */
cone_status cone_io_hdf5_find_flats(const cone_io_hdf5_catalog *catalog,
                                    const cone_io_hdf5_node *scope, cone_io_flat_kind kind,
                                    const char *views, int64_t columns, cone_io_file_list *paths,
                                    cone_error *error);

#endif
