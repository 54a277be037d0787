/* Flats, darks and angles from HDF5 files that the user names, as FILE or FILE:PATH, or that lie
 * beside the scan's own. */
#ifndef RECON_IO_SCANNERS_HDF5_PARTS_H
#define RECON_IO_SCANNERS_HDF5_PARTS_H

#include "recon/io/files/names.h"
#include "recon/io/scan/data.h"

CONE_BEGIN_DECLARATIONS

/* Whether the name is that of an HDF5 file, or of something in one. */
int cone_io_names_hdf5(const char *name);

/* As cone_io_scan_load_flats. FILE may have wildcards. */
cone_status cone_io_scan_load_hdf5_flats(cone_io_scan *scan, cone_io_flat_kind kind,
                                         const char *name, cone_error *error);

/* Loads those of `files` that are HDF5 and are named as nothing but flats or darks, if the file
 * `own` is the only scan among them. Otherwise it warns. */
cone_status cone_io_scan_load_hdf5_beside(cone_io_scan *scan, cone_io_flat_kind kind,
                                          const char *own, const cone_io_file_list *files,
                                          cone_error *error);

/* Gives degrees, from malloc. The file becomes an input of the scan. */
cone_status cone_io_scan_load_hdf5_angles(cone_io_scan *scan, const char *name, double **angles,
                                          int64_t *count, cone_error *error);

CONE_END_DECLARATIONS

#endif
