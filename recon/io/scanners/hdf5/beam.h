/* The photons' energy and the distance behind the sample, which phase retrieval needs. */
#ifndef RECON_IO_SCANNERS_HDF5_BEAM_H
#define RECON_IO_SCANNERS_HDF5_BEAM_H

#include "recon/io/readers/hdf5/file.h"

/* Both take the first of `names`, a list that ends in NULL, that holds a positive number in a known
 * unit. They return 0 if none does, since most jobs need neither. */

/* In keV. A wavelength serves too. Without a unit, a number from 1000 up is in eV. */
double cone_io_hdf5_energy(hid_t group, const char *const *names);

/* In millimetres. It needs a unit. */
double cone_io_hdf5_distance(hid_t group, const char *const *names);

#endif
