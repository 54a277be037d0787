/* The compressions that beamlines use and HDF5 lacks: LZF, blosc, LZ4, bitshuffle and zstd. */
#ifndef RECON_IO_READERS_HDF5_FILTERS_H
#define RECON_IO_READERS_HDF5_FILTERS_H

#include <hdf5.h>

#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* Registers the decoders that a dataset needs and that the process does not have yet. Fails, naming
 * the filter, if there is none. Thread-safe. */
cone_status cone_io_hdf5_provide_filters(hid_t dataset, cone_error *error);

/* The built-in decoder of a filter, or NULL. */
H5Z_func_t cone_io_hdf5_decoder(H5Z_filter_t id);

CONE_END_DECLARATIONS

#endif
