#define _GNU_SOURCE
#include "recon/io/files/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <zlib.h>

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/packed.h"

/* A scratch file that no disk can take goes to memory, up to this part of what is free. */
#define SCRATCH_MEMORY_DIVISOR 4
#define ZLIB_OR_GZIP (MAX_WBITS + 32)

static cone_status no_scratch(cone_error *error) {
  return cone_error_set(error, CONE_IO_ERROR,
                        "cannot be unpacked: %s; set TMPDIR, or store it uncompressed",
                        strerror(errno));
}

static int open_on_disk(int64_t size) {
  const char *variable = getenv("TMPDIR"), *folder = variable ? variable : "/var/tmp";
  struct statvfs disk;
  if (statvfs(folder, &disk) == 0 && disk.f_blocks > 0 &&
      (double)disk.f_bavail * (double)disk.f_frsize < (double)size) {
    errno = ENOSPC;
    return -1;
  }
  char name[CONE_IO_PATH_SIZE];
  (void)snprintf(name, sizeof name, "%s/conebeam-XXXXXX", folder);
  const int descriptor = mkostemp(name, O_CLOEXEC);
  if (descriptor >= 0) {
    (void)unlink(name);
  }
  return descriptor;
}

cone_status cone_io_open_scratch(int64_t size, int is_budgeted, int *descriptor,
                                 cone_error *error) {
  *descriptor = is_budgeted ? -1 : open_on_disk(size);
  const int cause = errno;
  if (*descriptor < 0 && !is_budgeted && size > cone_hal_free_memory() / SCRATCH_MEMORY_DIVISOR) {
    errno = cause;
    return no_scratch(error);
  }
  *descriptor = *descriptor < 0 ? memfd_create("conebeam", MFD_CLOEXEC) : *descriptor;
  return *descriptor < 0 ? no_scratch(error) : CONE_OK;
}

cone_status cone_io_put_scratch(int descriptor, int64_t offset, const void *bytes, int64_t size,
                                cone_error *error) {
  return lseek(descriptor, offset, SEEK_SET) < 0
             ? no_scratch(error)
             : cone_io_append_scratch(descriptor, bytes, size, error);
}

cone_status cone_io_append_scratch(int descriptor, const void *bytes, int64_t size,
                                   cone_error *error) {
  for (int64_t done = 0; descriptor != CONE_IO_NO_SCRATCH && done < size;) {
    const ssize_t count = write(descriptor, (const char *)bytes + done, size - done);
    if (count < 0 && errno != EINTR) {
      return no_scratch(error);
    }
    done += cone_max(count, 0);
  }
  return CONE_OK;
}

typedef struct inflation {
  z_stream stream;
  int input;
  int64_t offset, length; /* of the input: where it goes on, and where it ends */
  unsigned char from[CONE_IO_CHUNK_BYTES / 4], to[CONE_IO_CHUNK_BYTES / 2];
} inflation;

static cone_status refill(inflation *work, cone_error *error) {
  const int64_t count = cone_min(sizeof work->from, cone_max(work->length - work->offset, 0));
  work->stream.next_in = work->from;
  work->stream.avail_in = (uInt)count;
  work->offset += count;
  return cone_io_read_at(work->input, work->offset - count, work->from, count, error);
}

static cone_status inflate_all(inflation *work, int64_t size, int output, cone_error *error) {
  z_stream *stream = &work->stream;
  for (int64_t left = size;;) {
    if (stream->avail_in == 0) {
      CONE_TRY(refill(work, error));
    }
    stream->next_out = work->to;
    stream->avail_out = sizeof work->to;
    const int code = inflate(stream, Z_NO_FLUSH);
    if (code == Z_BUF_ERROR) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "its compressed pixels are cut off");
    }
    if (code != Z_OK && code != Z_STREAM_END) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "its compressed pixels are damaged: %s",
                            stream->msg ? stream->msg : zError(code));
    }
    const int64_t count = (int64_t)(sizeof work->to - stream->avail_out);
    if (count > left) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "it holds more pixels than its header says");
    }
    CONE_TRY(cone_io_append_scratch(output, work->to, count, error));
    left -= count;
    if (code == Z_STREAM_END) {
      if (left == 0) {
        return CONE_OK;
      }
      (void)inflateReset(stream); /* a gzip file may be many streams in a row */
    }
  }
}

cone_status cone_io_inflate_to_scratch(const char *path, int64_t offset, int64_t size,
                                       int descriptor, cone_error *error) {
  inflation *work = calloc(1, sizeof *work);
  if (!work || inflateInit2(&work->stream, ZLIB_OR_GZIP) != Z_OK) {
    free(work);
    return cone_io_out_of_memory(error);
  }
  work->offset = offset;
  cone_status status = cone_io_open_file(path, &work->input, &work->length, error);
  if (status == CONE_OK) {
    status = inflate_all(work, size, descriptor, error);
    close(work->input);
  }
  (void)inflateEnd(&work->stream);
  free(work);
  return status;
}
