/* An allocator whose large blocks go back to the system as soon as they are released. malloc keeps
 * them for each thread that has read a view, so that with many threads no budget would hold. */
#ifndef RECON_IO_HOST_MAPPED_MEMORY_H
#define RECON_IO_HOST_MAPPED_MEMORY_H

#include "conebeam/host.h"

CONE_BEGIN_DECLARATIONS

cone_allocator cone_io_mapped_allocator(void);

CONE_END_DECLARATIONS

#endif
