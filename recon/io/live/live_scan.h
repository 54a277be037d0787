/* --watch: a scan whose files are still being written. Its stack waits for each view that is read.
 */
#ifndef RECON_IO_LIVE_LIVE_SCAN_H
#define RECON_IO_LIVE_LIVE_SCAN_H

#include "tools/cli/job.h"

/* Call it once every view has been read. Fails unless each was read from the file that the folder
 * now has in its place, unchanged since. Adds those files to `files`. */
cone_status cli_watch_confirm(const cli_job *job, cone_io_file_list *files, cone_error *error);

/* Whether cli_watch_confirm failed in a way that reading the scan again would mend. */
int cli_watch_was_misled(const cli_job *job);

#endif
