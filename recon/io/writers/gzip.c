/* One gzip member (RFC 1952), compressed on many threads and machines.
 *
 * Each slice is deflated by itself into a segment, which ends on a byte and refers to nothing
 * before it. The file is a head, the segments in order, and a tail with their combined checksum.
 *
 * A segment's place is known once all before it are compressed. Slices mostly come in order, so a
 * thread waits for those that other threads are at, and writes its segment straight to the file.
 * A segment that is far ahead, or too large to hold, or from another process, is put aside in a
 * file of its own, and moves when its turn comes. The scratch folder holds
 *
 *   index       an `entry` for each segment that is in its place
 *   N.deflate   the segment of slice N that was put aside, then its `trailer`
 *   N.gz        slice N as release 0.1.0 kept it: a gzip member
 *
 * The content of slice 0 begins with the target's header.
 */
#define _GNU_SOURCE

#include "recon/io/writers/gzip.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/disk.h"
#include "recon/io/parallel.h"
#include "recon/io/writers/bands.h"

enum {
  HEAD_SIZE = 10,
  COPY_BYTES = 1 << 19, /* read at once from a segment */
  MEMORY_SHARE = 128,   /* a thread holds a segment of at most this part of the budget */
  SLACK_BYTES = 4096    /* with a thousandth of the content, more than deflating can add */
};

typedef struct entry {
  int64_t end;          /* in the file; the segment starts where the one before ends */
  uint32_t content_crc; /* for the file's tail */
  uint32_t segment_crc; /* tells a resumed run whether the segment reached the disk */
} entry;

typedef struct trailer {
  uint32_t content_crc, content_size; /* the size is modulo 2^32 */
} trailer;

enum { ABSENT, COMPRESSING, ASIDE };

/* The target's state, which only the process that commits has. */
typedef struct placement {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  int64_t next; /* the first slice that has no place yet */
  int64_t end;  /* where its segment will start */
  char slices[];
} placement;

typedef struct segment {
  char path[CONE_IO_PATH_SIZE];
  int64_t start, end;
} segment;

static int64_t content_size(const cone_io_target *target, int64_t slice) {
  return (slice == 0 ? target->header_size : 0) + cone_io_slice_bytes(target);
}

static int64_t largest_segment(const cone_io_target *target) {
  return content_size(target, 0) + content_size(target, 0) / 1000 + SLACK_BYTES;
}

static cone_status get_index_path(const cone_io_target *target, char path[CONE_IO_PATH_SIZE],
                                  cone_error *error) {
  return cone_io_make_path(path, error, "%s/index", target->scratch);
}

static cone_status read_entry(const cone_io_target *target, int64_t slice, entry *found,
                              cone_error *error) {
  *found = (entry){.end = HEAD_SIZE};
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_index_path(target, path, error));
  return slice < 0 ? CONE_OK
                   : cone_io_read_file_at(path, slice * (int64_t)sizeof *found, found,
                                          sizeof *found, error);
}

static cone_status write_entry(const cone_io_target *target, int64_t slice, entry made,
                               cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_index_path(target, path, error));
  return cone_io_write_file_at(path, slice * (int64_t)sizeof made, &made, sizeof made, error);
}

/* The next three return nonzero if the slice's segment is there in that form, and is whole. */

static int find_placed(const cone_io_target *target, int64_t slice, segment *found, entry *own) {
  entry before;
  if (read_entry(target, slice - 1, &before, NULL) != CONE_OK ||
      read_entry(target, slice, own, NULL) != CONE_OK) {
    return 0;
  }
  memcpy(found->path, target->path, sizeof found->path);
  found->start = before.end;
  found->end = own->end;
  return HEAD_SIZE <= before.end && before.end < own->end &&
         own->end <= cone_io_length_of(target->path);
}

static int find_aside(const cone_io_target *target, int64_t slice, segment *found) {
  const uint32_t size = (uint32_t)content_size(target, slice);
  if (cone_io_make_path(found->path, NULL, "%s/%lld.deflate", target->scratch, (long long)slice) !=
      CONE_OK) {
    return 0;
  }
  found->start = 0;
  found->end = cone_io_length_of(found->path) - (int64_t)sizeof(trailer);
  return found->end > 0 && cone_io_file_ends_with(found->path, &size, sizeof size);
}

static int find_member(const cone_io_target *target, int64_t slice, segment *found) {
  const uint32_t size = (uint32_t)content_size(target, slice);
  if (cone_io_make_path(found->path, NULL, "%s/%lld.gz", target->scratch, (long long)slice) !=
      CONE_OK) {
    return 0;
  }
  found->start = HEAD_SIZE;
  found->end = cone_io_length_of(found->path);
  return cone_io_file_ends_with(found->path, &size, sizeof size);
}

static int find_anywhere(const cone_io_target *target, int64_t slice, segment *found) {
  return find_placed(target, slice, found, &(entry){0}) || find_aside(target, slice, found) ||
         find_member(target, slice, found);
}

static cone_status lacks(const cone_io_target *target, int64_t slice, cone_error *error) {
  return cone_error_set(error, CONE_IO_ERROR, "slice %lld of %s is missing or damaged",
                        (long long)slice, target->path);
}

/* Sets *crc to the checksum of a segment, and copies it to `place` in the file unless that is 0. */
static cone_status scan_segment(const cone_io_target *target, const segment *from, int64_t place,
                                uint32_t *crc, cone_error *error) {
  void *bytes;
  CONE_TRY(cone_io_target_allocate(target, COPY_BYTES, &bytes, error));
  cone_status status = CONE_OK;
  *crc = 0;
  for (int64_t at = from->start; at < from->end && status == CONE_OK; at += COPY_BYTES) {
    const int64_t size = cone_min(from->end - at, COPY_BYTES);
    if ((status = cone_io_read_file_at(from->path, at, bytes, size, error)) != CONE_OK) {
      break;
    }
    *crc = crc32_gzip_refl(*crc, bytes, size);
    if (place > 0) {
      status = cone_io_write_file_at(target->path, place + at - from->start, bytes, size, error);
    }
  }
  cone_hal_release(&target->allocator, bytes);
  return status;
}

/* Gives the next slice its place. The mutex must be held. */
static int64_t take_place(placement *order, int64_t size) {
  order->next++;
  order->end += size;
  pthread_cond_broadcast(&order->changed);
  return order->end - size;
}

static cone_status copy_to_place(const cone_io_target *target, int64_t slice, const segment *from,
                                 int64_t place, cone_error *error) {
  trailer sums;
  entry made = {.end = place + from->end};
  CONE_TRY(cone_io_read_file_at(from->path, from->end, &sums, sizeof sums, error));
  CONE_TRY(scan_segment(target, from, place, &made.segment_crc, error));
  made.content_crc = sums.content_crc;
  CONE_TRY(write_entry(target, slice, made, error));
  (void)unlink(from->path);
  return CONE_OK;
}

/* Moves the next slice from aside to its place. The mutex must be held, and is let go meanwhile. */
static cone_status move_next(const cone_io_target *target, cone_error *error) {
  placement *order = target->state;
  const int64_t slice = order->next;
  segment from;
  if (!find_aside(target, slice, &from)) {
    return lacks(target, slice, error);
  }
  const int64_t place = take_place(order, from.end);
  pthread_mutex_unlock(&order->mutex);
  const cone_status status = copy_to_place(target, slice, &from, place, error);
  pthread_mutex_lock(&order->mutex);
  return status;
}

/* Sets *place, or leaves it 0 if a slice before this one has not even been begun. */
static cone_status wait_for_place(const cone_io_target *target, int64_t slice, int64_t size,
                                  int64_t *place, cone_error *error) {
  placement *order = target->state;
  cone_status status = CONE_OK;
  pthread_mutex_lock(&order->mutex);
  while (status == CONE_OK && order->next < slice &&
         !memchr(order->slices + order->next, ABSENT, slice - order->next)) {
    if (order->slices[order->next] == ASIDE) {
      status = move_next(target, error);
    } else {
      pthread_cond_wait(&order->changed, &order->mutex);
    }
  }
  if (status == CONE_OK && order->next == slice) {
    *place = take_place(order, size);
  }
  pthread_mutex_unlock(&order->mutex);
  return status;
}

/* Returns nonzero if the slice has its place already. */
static int set_state(const cone_io_target *target, int64_t slice, char state) {
  placement *order = target->state;
  if (!order) {
    return 0;
  }
  pthread_mutex_lock(&order->mutex);
  order->slices[slice] = state;
  const int is_placed = slice < order->next;
  pthread_cond_broadcast(&order->changed);
  pthread_mutex_unlock(&order->mutex);
  return is_placed;
}

typedef struct packer {
  struct isal_zstream stream;
  uint8_t tables[ISAL_DEF_LVL1_DEFAULT];
  char aside_path[CONE_IO_PATH_SIZE];
  int64_t aside_size, capacity;
  uint32_t content_crc;
  uint8_t bytes[];
} packer;

static int64_t get_capacity(const cone_io_target *target) {
  const int64_t allowed = cone_max(target->memory / MEMORY_SHARE, CONE_IO_BAND_BYTES);
  return cone_min(largest_segment(target), cone_min(allowed, INT32_MAX));
}

static cone_status put_aside(packer *self, const void *bytes, int64_t size, cone_error *error) {
  if (self->aside_size == 0) {
    CONE_TRY(cone_io_create_file(self->aside_path, NULL, 0, 0, error));
  }
  const cone_region row = {.size = {size, 1, 1}};
  self->aside_size += size;
  return cone_io_stage_box(self->aside_path, self->aside_size - size, row.size, 1, &row, bytes,
                           error);
}

static cone_status pack(void *user, const cone_region *band, const void *pixels, int64_t size,
                        cone_error *error) {
  (void)band;
  packer *self = user;
  struct isal_zstream *stream = &self->stream;
  self->content_crc = crc32_gzip_refl(self->content_crc, pixels, size);
  stream->next_in = (uint8_t *)pixels;
  stream->avail_in = (uint32_t)size;
  do {
    if (stream->avail_out == 0) {
      CONE_TRY(put_aside(self, self->bytes, self->capacity, error));
      stream->next_out = self->bytes;
      stream->avail_out = (uint32_t)self->capacity;
    }
    if (isal_deflate(stream) != COMP_OK) {
      return cone_error_set(error, CONE_IO_ERROR, "cannot compress %s", self->aside_path);
    }
  } while (stream->avail_in > 0 || stream->avail_out == 0);
  return CONE_OK;
}

static cone_status start_segment(const cone_io_target *target, int64_t slice, packer **made,
                                 cone_error *error) {
  const int64_t capacity = get_capacity(target);
  CONE_TRY(
      cone_io_target_allocate(target, (int64_t)sizeof **made + capacity, (void **)made, error));
  packer *self = *made;
  memset(self, 0, sizeof *self);
  self->capacity = capacity;
  isal_deflate_init(&self->stream);
  /* Level 0 has fixed codes, and gains little on noise. Levels 2 and 3 gain under 2 % more. */
  self->stream.level = 1;
  self->stream.level_buf = self->tables;
  self->stream.level_buf_size = sizeof self->tables;
  self->stream.next_out = self->bytes;
  self->stream.avail_out = (uint32_t)capacity;
  CONE_TRY(cone_io_make_path(self->aside_path, error, "%s/%lld.deflate", target->scratch,
                             (long long)slice));
  return slice == 0 ? pack(self, NULL, target->header, target->header_size, error) : CONE_OK;
}

static cone_status end_segment(const cone_io_target *target, int64_t slice, packer *self,
                               cone_error *error) {
  self->stream.flush = FULL_FLUSH;
  CONE_TRY(pack(self, NULL, "", 0, error));
  const int64_t size = self->capacity - self->stream.avail_out;
  int64_t place = 0;
  if (target->state && self->aside_size == 0) {
    CONE_TRY(wait_for_place(target, slice, size, &place, error));
  }
  if (place == 0) {
    const trailer sums = {self->content_crc, (uint32_t)content_size(target, slice)};
    CONE_TRY(put_aside(self, self->bytes, size, error));
    return put_aside(self, &sums, sizeof sums, error);
  }
  CONE_TRY(cone_io_write_file_at(target->path, place, self->bytes, size, error));
  const entry made = {place + size, self->content_crc, crc32_gzip_refl(0, self->bytes, size)};
  return write_entry(target, slice, made, error);
}

/* Gives all pixels of a slice to `pack`. */
typedef cone_status pixel_source(const void *source, packer *to, cone_error *error);

/* A slice that is made again, since the rest of its slab was lost, keeps the segment it has. */
static cone_status make_segment(const cone_io_target *target, int64_t slice, pixel_source *feed,
                                const void *source, cone_error *error) {
  if (set_state(target, slice, COMPRESSING)) {
    return CONE_OK;
  }
  packer *self = NULL;
  cone_status status = start_segment(target, slice, &self, error);
  if (status == CONE_OK && (status = feed(source, self, error)) == CONE_OK) {
    status = end_segment(target, slice, self, error);
  }
  cone_hal_release(&target->allocator, self);
  set_state(target, slice, status == CONE_OK ? ASIDE : ABSENT);
  return status;
}

static cone_status feed_bands(const void *bands, packer *to, cone_error *error) {
  return cone_io_for_each_band(bands, pack, to, error);
}

cone_status cone_io_gzip_write_slice(const cone_io_target *target, const cone_io_bands *slice,
                                     cone_error *error) {
  return make_segment(target, slice->rectangle.first[2], feed_bands, slice, error);
}

typedef struct unpacker {
  const cone_io_target *target;
  int64_t slice;
  segment rest;
  struct inflate_state stream;
  uint8_t input[COPY_BYTES / 8], output[COPY_BYTES / 8];
} unpacker;

/* Gives the next `size` bytes of content, or skips them if `bytes` is NULL. */
static cone_status unpack(unpacker *self, void *bytes, int64_t size, cone_error *error) {
  struct inflate_state *stream = &self->stream;
  for (int64_t done = 0; done < size;) {
    const int64_t more =
        stream->avail_in > 0 ? 0 : cone_min(self->rest.end - self->rest.start, sizeof self->input);
    if (more > 0) {
      CONE_TRY(cone_io_read_file_at(self->rest.path, self->rest.start, self->input, more, error));
      self->rest.start += more;
      stream->next_in = self->input;
      stream->avail_in = (uint32_t)more;
    }
    const uint32_t offered = stream->avail_in;
    const uint32_t wanted = (uint32_t)cone_min(size - done, sizeof self->output);
    stream->next_out = bytes ? (uint8_t *)bytes + done : self->output;
    stream->avail_out = wanted;
    if (isal_inflate(stream) != ISAL_DECOMP_OK ||
        (stream->avail_out == wanted && stream->avail_in == offered)) {
      return lacks(self->target, self->slice, error);
    }
    done += wanted - stream->avail_out;
  }
  return CONE_OK;
}

/* Leaves *made at the slice's first pixel. Release it after a failure too. */
static cone_status open_segment(const cone_io_target *target, int64_t slice, unpacker **made,
                                cone_error *error) {
  CONE_TRY(cone_io_target_allocate(target, sizeof **made, (void **)made, error));
  unpacker *self = *made;
  self->target = target;
  self->slice = slice;
  isal_inflate_init(&self->stream);
  return find_anywhere(target, slice, &self->rest)
             ? unpack(self, NULL, slice == 0 ? target->header_size : 0, error)
             : lacks(target, slice, error);
}

cone_status cone_io_gzip_read(const cone_io_target *target, const cone_region *region, void *pixels,
                              cone_error *error) {
  const int64_t pixel_size = cone_pixel_size(target->type), columns = target->grid.size[0];
  const int64_t width = region->size[0] * pixel_size;
  unpacker *self = NULL;
  cone_status status = open_segment(target, region->first[2], &self, error);
  for (int64_t row = 0; row < region->size[1] && status == CONE_OK; row++) {
    const int64_t gap =
        row == 0 ? region->first[1] * columns + region->first[0] : columns - region->size[0];
    if ((status = unpack(self, NULL, gap * pixel_size, error)) == CONE_OK) {
      status = unpack(self, (char *)pixels + row * width, width, error);
    }
  }
  cone_hal_release(&target->allocator, self);
  return status;
}

int cone_io_gzip_holds(const cone_io_target *target, const cone_region *box) {
  for (int64_t slice = box->first[2]; slice < box->first[2] + box->size[2]; slice++) {
    segment found;
    if (!find_anywhere(target, slice, &found)) {
      return 0;
    }
  }
  return 1;
}

cone_status cone_io_gzip_create(const cone_io_target *target, cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_index_path(target, path, error));
  CONE_TRY(cone_io_create_file(path, NULL, 0, 0, error));
  return cone_io_create_file(target->path, NULL, 0, 0, error);
}

/* Goes on after the segments that an earlier run placed, up to the first that is damaged. */
cone_status cone_io_gzip_open(cone_io_target *target, cone_error *error) {
  const int64_t count = target->grid.size[2];
  CONE_TRY(
      cone_io_target_allocate(target, (int64_t)sizeof(placement) + count, &target->state, error));
  placement *order = target->state;
  *order = (placement){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .end = HEAD_SIZE};
  memset(order->slices, ABSENT, count);
  segment found;
  for (entry own; order->next < count && find_placed(target, order->next, &found, &own);) {
    uint32_t crc;
    CONE_TRY(scan_segment(target, &found, 0, &crc, error));
    if (crc != own.segment_crc) {
      break;
    }
    order->next++;
    order->end = own.end;
  }
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_index_path(target, path, error));
  if (order->next == 0) {
    return cone_io_gzip_create(target, error);
  }
  return truncate(path, order->next * (int64_t)sizeof(entry)) == 0 &&
                 truncate(target->path, order->end) == 0
             ? CONE_OK
             : cone_io_system_error(error, "write", target->path);
}

static cone_status feed_member(const void *member, packer *to, cone_error *error) {
  unpacker *from = (unpacker *)member;
  const int64_t whole = cone_io_slice_bytes(from->target), step = sizeof from->output;
  for (int64_t done = 0; done < whole; done += step) {
    CONE_TRY(unpack(from, from->output, cone_min(whole - done, step), error));
    CONE_TRY(pack(to, NULL, from->output, cone_min(whole - done, step), error));
  }
  return CONE_OK;
}

/* A member's last block would end the stream, so its slice is compressed again. */
static cone_status renew_member(void *user, int64_t slice, int32_t worker, cone_error *error) {
  (void)worker;
  const cone_io_target *target = user;
  segment found;
  if (find_placed(target, slice, &found, &(entry){0}) || find_aside(target, slice, &found)) {
    return CONE_OK;
  }
  unpacker *member = NULL;
  cone_status status = open_segment(target, slice, &member, error);
  if (status == CONE_OK &&
      (status = make_segment(target, slice, feed_member, member, error)) == CONE_OK) {
    (void)unlink(member->rest.path);
  }
  cone_hal_release(&target->allocator, member);
  return status;
}

static cone_status move_one(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)index, (void)worker;
  const cone_io_target *target = user;
  placement *order = target->state;
  pthread_mutex_lock(&order->mutex);
  const cone_status status = move_next(target, error);
  pthread_mutex_unlock(&order->mutex);
  return status;
}

cone_status cone_io_gzip_finish(const cone_io_target *target, cone_error *error) {
  const placement *order = target->state;
  const int64_t count = target->grid.size[2];
  CONE_TRY(cone_io_for_each(count, target->threads, renew_member, (void *)target, error));
  CONE_TRY(cone_io_for_each(count - order->next, target->threads, move_one, (void *)target, error));
  trailer sums = {0};
  for (int64_t slice = 0; slice < count; slice++) {
    entry own;
    CONE_TRY(read_entry(target, slice, &own, error));
    const int64_t size = content_size(target, slice);
    sums.content_crc = (uint32_t)crc32_combine(sums.content_crc, own.content_crc, size);
    sums.content_size += (uint32_t)size;
  }
  /* The signature, deflate, no name or time, the fastest level, and Unix. */
  static const uint8_t head[HEAD_SIZE] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 4, 3};
  uint8_t tail[2 + sizeof sums] = {3, 0}; /* an empty last block */
  memcpy(tail + 2, &sums, sizeof sums);
  CONE_TRY(cone_io_write_file_at(target->path, 0, head, sizeof head, error));
  return cone_io_write_file_at(target->path, order->end, tail, sizeof tail, error);
}

/* Each thread may have one segment both aside and in its place. */
int64_t cone_io_gzip_disk(const cone_io_target *target) {
  const int64_t count = target->grid.size[2];
  return largest_segment(target) * (count + cone_min(count, cone_hal_processors()));
}

int64_t cone_io_gzip_memory(const cone_io_target *target) {
  return (int64_t)sizeof(packer) + get_capacity(target) + COPY_BYTES;
}
