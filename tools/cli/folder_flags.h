/* The flags that describe a SCAN_FOLDER. */
#ifndef TOOLS_CLI_FOLDER_FLAGS_H
#define TOOLS_CLI_FOLDER_FLAGS_H

#include "recon/io/scanners/folder.h"
#include "tools/cli/job.h"

/* What a parsed job says about its folder. */
cone_io_folder_options cli_folder_options(const cli_job *job);

#endif
