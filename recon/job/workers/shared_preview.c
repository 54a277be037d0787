#define _GNU_SOURCE

#include "recon/job/workers/shared_preview.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/disk.h"
#include "recon/io/files/file_list.h"
#include "recon/io/pictures/preview.h"

#define PREFIX "preview."

struct cone_shared_preview {
  pthread_mutex_t mutex;
  cone_io_preview *preview;
  float *samples;
  int64_t bytes;
  const char *folder;
  char path[CONE_IO_PATH_SIZE];
};

cone_status cone_shared_preview_create(const cone_grid *grid, const char *folder,
                                       cone_shared_preview **preview, cone_error *error) {
  cone_shared_preview *made = *preview = calloc(1, sizeof *made);
  if (!made) {
    return cone_io_out_of_memory(error);
  }
  pthread_mutex_init(&made->mutex, NULL);
  made->folder = folder;
  CONE_TRY(cone_io_preview_create(grid, &made->preview, error));
  int64_t count;
  made->samples = cone_io_preview_samples(made->preview, &count);
  made->bytes = count * (int64_t)sizeof(float);
  if (!folder) {
    return CONE_OK;
  }
  CONE_TRY(cone_io_make_path(made->path, error, "%s/" PREFIX "XXXXXX", folder));
  const int file = mkstemp(made->path);
  if (file < 0) {
    return cone_io_system_error(error, "create", made->path);
  }
  close(file);
  return CONE_OK;
}

void cone_shared_preview_add(cone_shared_preview *preview, const cone_region *region,
                             const float *voxels) {
  if (preview) {
    pthread_mutex_lock(&preview->mutex);
    cone_io_preview_add(preview->preview, region, voxels);
    pthread_mutex_unlock(&preview->mutex);
  }
}

/* A sample only ever goes from zero to its value, so a write that is cut short does no harm. */
cone_status cone_shared_preview_save(cone_shared_preview *preview, cone_error *error) {
  if (!preview || !preview->folder) {
    return CONE_OK;
  }
  pthread_mutex_lock(&preview->mutex);
  const cone_status status =
      cone_io_write_file_at(preview->path, 0, preview->samples, preview->bytes, error);
  pthread_mutex_unlock(&preview->mutex);
  return status;
}

/* A file that is too short is of a process that finished no slab. */
static void merge(cone_shared_preview *preview, const char *path, float *saved) {
  if (strncmp(cone_io_base_name(path), PREFIX, strlen(PREFIX)) != 0 ||
      cone_io_read_file_at(path, 0, saved, preview->bytes, NULL) != CONE_OK) {
    return;
  }
  for (size_t index = 0; index < preview->bytes / sizeof(float); index++) {
    preview->samples[index] = saved[index] != 0 ? saved[index] : preview->samples[index];
  }
}

cone_status cone_shared_preview_write(cone_shared_preview *preview, const char *path,
                                      cone_error *error) {
  if (!preview || !preview->folder) {
    return preview ? cone_io_preview_write(preview->preview, path, error) : CONE_OK;
  }
  cone_io_file_list files = {0};
  float *saved = malloc(preview->bytes);
  const cone_status status = saved ? cone_io_list(preview->folder, CONE_IO_FILES, 0, &files, error)
                                   : cone_io_out_of_memory(error);
  for (int64_t index = 0; index < files.count; index++) {
    merge(preview, files.paths[index], saved);
  }
  cone_io_file_list_free(&files);
  free(saved);
  return status == CONE_OK ? cone_io_preview_write(preview->preview, path, error) : status;
}

void cone_shared_preview_destroy(cone_shared_preview *preview) {
  if (preview) {
    cone_io_preview_destroy(preview->preview);
    pthread_mutex_destroy(&preview->mutex);
    free(preview);
  }
}
