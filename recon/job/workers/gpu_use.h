/* How the ranks of a job use their GPUs. All ranks call each function together. */
#ifndef RECON_JOB_WORKERS_GPU_USE_H
#define RECON_JOB_WORKERS_GPU_USE_H

#include "recon/job/workers/workers.h"

/* Gives each rank a part of its GPU's memory if other ranks use the same GPU, and no budget is set.
 * `settings` are those of this rank's one worker. */
void cone_share_gpu_memory(const cone_io_host *host, cone_fdk_settings *settings);

/* Warns of the GPUs that the workers leave idle, where their filters have not done so on rank 0:
 * those that are unsuitable when all were wanted, and those of other ranks that run on the CPU. */
void cone_warn_of_unused_gpus(const cone_workers *workers);

#endif
