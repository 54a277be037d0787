/* The layout is that of [MS-CFB]. The file is a header and equal sectors. The allocation table
 * (FAT) gives the next sector of each, and the header and a chain of its own list the FAT's
 * sectors. The directory has a binary tree of entries for each folder. Streams under 4,096 bytes
 * lie in 64-byte pieces within the root's stream, and have a second FAT.
 */
#define _POSIX_C_SOURCE 200809L

#include "recon/io/readers/zeiss/compound_file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/files.h"
#include "recon/io/text/text.h"

#define SIGNATURE UINT64_C(0xE11AB1A1E011CFD0)
#define NO_ENTRY UINT32_MAX

enum {
  HEADER_BYTES = 512,
  LISTED_IN_HEADER = 109,
  SMALL_SECTOR = 64,
  SMALLEST_LARGE_STREAM = 4096
};

enum { MOST_ENTRIES = 500000, MOST_FAT_BYTES = 1 << 29 };

/* Offsets in the header */
enum { SECTOR_SHIFT = 30, FAT_SECTORS = 44, DIRECTORY = 48, SMALL_FAT = 60, MORE_FAT = 68 };

enum { FAT_LIST = 76 };

/* Offsets in an entry of the directory */
enum { NAME_BYTES = 64, KIND = 66, LEFT = 68, RIGHT = 72, CHILD = 76, START = 116, SIZE = 120 };

enum { ENTRY_BYTES = 128, NAME_SIZE = 32, KIND_OF_STREAM = 2 };

typedef struct table {
  uint32_t *values;
  int64_t count;
} table;

typedef struct entry {
  uint32_t parent, number;
  char name[NAME_SIZE]; /* in lower case */
  cone_io_stream stream;
} entry;

struct cone_io_compound {
  char *path;
  int64_t length, sector_bytes;
  table fat, small_fat;
  table root_sectors; /* that hold the small streams */
  entry *entries;     /* sorted by parent and name */
  int64_t entry_count;
};

static cone_status damaged(const char *part, cone_error *error) {
  return cone_error_set(error, CONE_INVALID_ARGUMENT, "it is cut off, or its %s is damaged", part);
}

static uint64_t field_at(const uint8_t *bytes, int64_t offset, int width) {
  return cone_io_take_unsigned(&(cone_io_cursor){.bytes = bytes + offset, .size = width}, width);
}

static uint32_t word_at(const uint8_t *bytes, int64_t offset) {
  return (uint32_t)field_at(bytes, offset, sizeof(uint32_t));
}

static int64_t place_of(const cone_io_compound *file, uint32_t sector) {
  return ((int64_t)sector + 1) * file->sector_bytes;
}

/* Lists the sectors of a chain, which may have `most` of them. */
static cone_status list_chain(const cone_io_compound *file, uint32_t start, int64_t most,
                              table *chain, cone_error *error) {
  most = cone_min(most, file->length / file->sector_bytes);
  int64_t count = 0;
  for (uint32_t sector = start; sector < file->fat.count; sector = file->fat.values[sector]) {
    if (++count > most) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "it is cut off or damaged, or has more than the limit of %d entries",
                            MOST_ENTRIES);
    }
  }
  if (!(chain->values = calloc((size_t)count + 1, sizeof *chain->values))) {
    return cone_io_out_of_memory(error);
  }
  for (uint32_t sector = start; chain->count < count; sector = file->fat.values[sector]) {
    chain->values[chain->count++] = sector;
  }
  return CONE_OK;
}

/* Reads the listed sectors as one table of words. */
static cone_status load_sectors(const cone_io_compound *file, int descriptor, table sectors,
                                table *words, cone_error *error) {
  const int64_t each = file->sector_bytes / (int64_t)sizeof(uint32_t);
  if (!(words->values = calloc((size_t)(sectors.count * each) + 1, sizeof(uint32_t)))) {
    return cone_io_out_of_memory(error);
  }
  for (int64_t k = 0; k < sectors.count; ++k, words->count += each) {
    const int64_t place = place_of(file, sectors.values[k]);
    CONE_TRY(place + file->sector_bytes <= file->length
                 ? cone_io_read_at(descriptor, place, words->values + k * each, file->sector_bytes,
                                   error)
                 : damaged("table of contents", error));
  }
  return CONE_OK;
}

static cone_status load_chain(const cone_io_compound *file, int descriptor, uint32_t start,
                              int64_t most_bytes, table *words, cone_error *error) {
  table chain = {0};
  cone_status status = list_chain(file, start, most_bytes / file->sector_bytes, &chain, error);
  if (status == CONE_OK) {
    status = load_sectors(file, descriptor, chain, words, error);
  }
  free(chain.values);
  return status;
}

/* The last word of each further sector of the list is the number of the next. */
static cone_status list_fat(const cone_io_compound *file, int descriptor, const uint8_t *header,
                            table list, cone_error *error) {
  const int64_t each = file->sector_bytes / (int64_t)sizeof(uint32_t) - 1;
  memcpy(list.values, header + FAT_LIST, LISTED_IN_HEADER * sizeof(uint32_t));
  uint32_t next = word_at(header, MORE_FAT);
  for (int64_t k = LISTED_IN_HEADER; k < list.count; k += each) {
    CONE_TRY(place_of(file, next) + file->sector_bytes <= file->length
                 ? cone_io_read_at(descriptor, place_of(file, next), list.values + k,
                                   file->sector_bytes, error)
                 : damaged("table of contents", error));
    next = list.values[k + each];
  }
  return CONE_OK;
}

static cone_status load_fat(cone_io_compound *file, int descriptor, const uint8_t *header,
                            cone_error *error) {
  table list = {.count = word_at(header, FAT_SECTORS)};
  if (list.count * file->sector_bytes > cone_min(file->length, MOST_FAT_BYTES)) {
    return damaged("table of contents", error);
  }
  if (!(list.values = calloc((size_t)(list.count + file->sector_bytes), sizeof(uint32_t)))) {
    return cone_io_out_of_memory(error);
  }
  cone_status status = list_fat(file, descriptor, header, list, error);
  if (status == CONE_OK) {
    status = load_sectors(file, descriptor, list, &file->fat, error);
  }
  free(list.values);
  return status;
}

static int compare_entries(const void *left, const void *right) {
  const entry *one = left, *other = right;
  return one->parent != other->parent
             ? (one->parent > other->parent) - (one->parent < other->parent)
             : strcmp(one->name, other->name);
}

static cone_io_stream stream_of(const cone_io_compound *file, const uint8_t *bytes) {
  /* With small sectors the upper half of the size may hold anything. */
  const uint64_t size = field_at(bytes, SIZE, file->sector_bytes == HEADER_BYTES ? 4 : 8);
  return (cone_io_stream){word_at(bytes, START),
                          size <= (uint64_t)file->length ? (int64_t)size : 0};
}

/* Appends entry `number` of the directory, unless there is none or it was met before. */
static void visit(cone_io_compound *file, uint8_t *directory, int64_t count, uint32_t number,
                  uint32_t parent) {
  uint8_t *bytes = number < count ? directory + (int64_t)number * ENTRY_BYTES : NULL;
  if (!bytes || bytes[KIND] == 0) {
    return;
  }
  entry *added = &file->entries[file->entry_count++];
  *added = (entry){.parent = parent, .number = number};
  const int64_t letters = cone_min((int64_t)field_at(bytes, NAME_BYTES, 2) / 2, NAME_SIZE) - 1;
  for (int64_t k = 0; k < letters; ++k) {
    added->name[k] = cone_io_lower((char)(bytes[2 * k + 1] ? '?' : bytes[2 * k]));
  }
  added->stream = bytes[KIND] == KIND_OF_STREAM ? stream_of(file, bytes) : (cone_io_stream){0};
  bytes[KIND] = 0;
}

static cone_status index_directory(cone_io_compound *file, table words, cone_error *error) {
  uint8_t *directory = (uint8_t *)words.values;
  const int64_t count = words.count * (int64_t)sizeof(uint32_t) / ENTRY_BYTES;
  if (count == 0) {
    return damaged("directory", error);
  }
  if (!(file->entries = calloc((size_t)count, sizeof *file->entries))) {
    return cone_io_out_of_memory(error);
  }
  visit(file, directory, count, 0, NO_ENTRY);
  for (int64_t k = 0; k < file->entry_count; ++k) {
    const entry each = file->entries[k];
    const uint8_t *bytes = directory + (int64_t)each.number * ENTRY_BYTES;
    visit(file, directory, count, word_at(bytes, LEFT), each.parent);
    visit(file, directory, count, word_at(bytes, RIGHT), each.parent);
    visit(file, directory, count, word_at(bytes, CHILD), each.number);
  }
  qsort(file->entries, (size_t)file->entry_count, sizeof *file->entries, compare_entries);
  return list_chain(file, word_at(directory, START), INT64_MAX, &file->root_sectors, error);
}

static cone_status load_tables(cone_io_compound *file, int descriptor, cone_error *error) {
  uint8_t header[HEADER_BYTES] = {0};
  CONE_TRY(cone_io_read_at(descriptor, 0, header, cone_min(HEADER_BYTES, file->length), error));
  const uint64_t shift = field_at(header, SECTOR_SHIFT, 2);
  if (field_at(header, 0, 8) != SIGNATURE || (shift != 9 && shift != 12)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it is no compound (OLE) file");
  }
  file->sector_bytes = INT64_C(1) << shift;
  CONE_TRY(load_fat(file, descriptor, header, error));
  const int64_t most_bytes = (int64_t)MOST_ENTRIES * ENTRY_BYTES;
  CONE_TRY(load_chain(file, descriptor, word_at(header, SMALL_FAT), most_bytes, &file->small_fat,
                      error));
  table directory = {0};
  cone_status status =
      load_chain(file, descriptor, word_at(header, DIRECTORY), most_bytes, &directory, error);
  if (status == CONE_OK) {
    status = index_directory(file, directory, error);
  }
  free(directory.values);
  return status;
}

cone_status cone_io_compound_open(const char *path, cone_io_compound **file, cone_error *error) {
  if (!(*file = calloc(1, sizeof **file)) || !((*file)->path = strdup(path))) {
    return cone_io_out_of_memory(error);
  }
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(path, &descriptor, &(*file)->length, error));
  const cone_status status = load_tables(*file, descriptor, error);
  (void)close(descriptor);
  return status;
}

void cone_io_compound_close(cone_io_compound *file) {
  if (file) {
    free(file->path);
    free(file->fat.values);
    free(file->small_fat.values);
    free(file->root_sectors.values);
    free(file->entries);
    free(file);
  }
}

cone_io_stream cone_io_compound_find(const cone_io_compound *file, const char *name) {
  const entry *found = &(const entry){0}; /* the root */
  while (found && *name) {
    entry key = {.parent = found->number};
    const size_t length = strcspn(name, "/");
    for (size_t k = 0; k < length && k < NAME_SIZE - 1; ++k) {
      key.name[k] = cone_io_lower(name[k]);
    }
    found = bsearch(&key, file->entries, (size_t)file->entry_count, sizeof key, compare_entries);
    name += length + (name[length] == '/');
  }
  return found ? found->stream : (cone_io_stream){0};
}

/* Where a sector of a small stream is in the file, or -1. */
static int64_t place_of_small(const cone_io_compound *file, uint32_t sector) {
  const int64_t offset = (int64_t)sector * SMALL_SECTOR, holder = offset / file->sector_bytes;
  return holder < file->root_sectors.count
             ? place_of(file, file->root_sectors.values[holder]) + offset % file->sector_bytes
             : -1;
}

/* Sectors that follow each other in the file are read at once. */
static cone_status read_runs(const cone_io_compound *file, int descriptor, cone_io_stream stream,
                             int64_t offset, uint8_t *bytes, int64_t size, cone_error *error) {
  const int is_small = stream.size < SMALLEST_LARGE_STREAM;
  const table *fat = is_small ? &file->small_fat : &file->fat;
  const int64_t unit = is_small ? SMALL_SECTOR : file->sector_bytes, end = offset + size;
  int64_t run_start = 0, run_size = 0;
  uint32_t sector = stream.start;
  for (int64_t at = 0; at < end; at += unit, sector = fat->values[sector]) {
    const int64_t place = is_small ? place_of_small(file, sector) : place_of(file, sector);
    if (sector >= fat->count || place < 0) {
      return damaged("table of contents", error);
    }
    const int64_t from = cone_max(at, offset), taken = cone_min(at + unit, end) - from;
    if (taken > 0 && place + from - at != run_start + run_size) {
      CONE_TRY(cone_io_read_at(descriptor, run_start, bytes, run_size, error));
      bytes += run_size;
      run_start = place + from - at;
      run_size = 0;
    }
    run_size += cone_max(taken, 0);
  }
  return cone_io_read_at(descriptor, run_start, bytes, run_size, error);
}

cone_status cone_io_compound_read(const cone_io_compound *file, cone_io_stream stream,
                                  int64_t offset, void *bytes, int64_t size, cone_error *error) {
  if (offset + size > stream.size) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has %lld bytes where %lld are needed",
                          (long long)stream.size, (long long)offset + size);
  }
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(file->path, &descriptor, NULL, error));
  const cone_status status = read_runs(file, descriptor, stream, offset, bytes, size, error);
  (void)close(descriptor);
  return status;
}
