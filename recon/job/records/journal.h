/* Which slices of a volume are finished, and which slab comes next. It is kept in a file among the
 * unfinished work, and counts slices so that a resumed run may cut other slabs. */
#ifndef RECON_JOB_RECORDS_JOURNAL_H
#define RECON_JOB_RECORDS_JOURNAL_H

#include <stdint.h>

#include "recon/io/writers/writer.h"
#include "recon/job/records/fingerprint.h"

typedef struct cone_journal cone_journal;

/* Makes a journal in which nothing is finished. It touches no file. With a NULL `folder` it is
 * kept in memory alone. */
cone_status cone_journal_create(const char *folder, const cone_fingerprint *job,
                                int64_t slice_count, cone_journal **journal, cone_error *error);

/* Takes over what the file says, if there is one. Fails if it is unreadable, or is neither of this
 * job nor of `older`, which is the fingerprint that release 0.1.0 gave the job. */
cone_status cone_journal_load(cone_journal *journal, const cone_fingerprint *older,
                              cone_error *error);

int cone_journal_is_finished(const cone_journal *journal, int64_t slice);

/* Has a slice made again. */
void cone_journal_forget(cone_journal *journal, int64_t slice);

/* Starts to hand out the unfinished slabs of this thickness, which go to `writer`. */
cone_status cone_journal_start(cone_journal *journal, int64_t slab_slices, cone_io_writer *writer,
                               cone_error *error);

/* The next four may be called from any thread. */

/* The next slab to make, or -1. */
int64_t cone_journal_next_slab(cone_journal *journal);

/* Hands out no more until the next start. */
void cone_journal_stop(cone_journal *journal);

/* `on_disk` is nonzero if another machine made the slab and has flushed it. */
cone_status cone_journal_finish(cone_journal *journal, int64_t slab, int on_disk,
                                cone_error *error);

int64_t cone_journal_finished_slices(cone_journal *journal);

/* Accepts NULL. */
void cone_journal_destroy(cone_journal *journal);

#endif
