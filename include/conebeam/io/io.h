/* All of libconebeam_io, which goes from a scanner's files to a volume. docs/library.md has the way
 * through it.
 *
 * It has the core's habits: a call returns a status and a message, and nothing prints, exits or
 * handles a signal. A message names a setting in backquotes, as in "`sid` is missing".
 */
#ifndef CONEBEAM_IO_IO_H
#define CONEBEAM_IO_IO_H

#include "conebeam/conebeam.h"
#include "conebeam/io/batch.h"
#include "conebeam/io/files.h"
#include "conebeam/io/host.h"
#include "conebeam/io/job.h"
#include "conebeam/io/options.h"
#include "conebeam/io/scan.h"
#include "conebeam/io/text.h"

#endif
