/* Which slices of a volume are finished, and whose turn comes next. It is kept in a file among the
 * unfinished work, and counts slices so that a resumed run may cut other slabs. */
#ifndef RECON_JOB_JOURNAL_H
#define RECON_JOB_JOURNAL_H

#include <stdint.h>

#include "recon/io/writers/writer.h"
#include "recon/job/fingerprint.h"

typedef struct cli_journal cli_journal;

/* Makes a journal in which nothing is finished. It touches no file. */
cone_status cli_journal_create(const char *folder, const cli_fingerprint *job, int64_t slice_count,
                               cli_journal **journal, cone_error *error);

/* Takes over what the file says, if there is one. Fails if it is unreadable or of another job. */
cone_status cli_journal_load(cli_journal *journal, cone_error *error);

/* Starts to deal the unfinished slabs of this thickness, which go to `writer`. */
cone_status cli_journal_start(cli_journal *journal, int64_t slab_slices, cone_io_writer *writer,
                              cone_error *error);

/* The next four may be called from any thread. */

/* The next slab to make, or -1. */
int64_t cli_journal_deal(cli_journal *journal);

/* Deals no more until the next start. */
void cli_journal_stop(cli_journal *journal);

/* `on_disk` is nonzero if another machine made the slab and has flushed it. */
cone_status cli_journal_finish(cli_journal *journal, int64_t slab, int on_disk, cone_error *error);

int64_t cli_journal_finished_slices(cli_journal *journal);

/* Accepts NULL. */
void cli_journal_destroy(cli_journal *journal);

#endif
