/* Each codec's own library decodes; this file has the framing that the HDF5 filters put about it.
 * The decoders cannot encode, so they never replace one that the host has registered. */
#include "recon/io/readers/hdf5/filters.h"

#include <string.h>

#include <blosc.h>
#include <liblzf/lzf.h>
#include <lz4.h>
#include <zstd.h>

#include "hal/base.h"
#include "recon/io/files/bytes.h"

#define LARGEST_CHUNK INT32_MAX
#define BEST_LZF_RATIO 90
#define BEST_RATIO 32768 /* of any codec: zstd stores 128 KiB of one value in 4 bytes */

/* The filters' registered numbers */
enum { LZF = 32000, BLOSC = 32001, LZ4 = 32004, BITSHUFFLE = 32008, ZSTD = 32015 };

/* Places among a filter's parameters, and the values of bitshuffle's codec */
enum { LZF_CHUNK_BYTES = 2, ELEMENT_BYTES = 2, BLOCK_ELEMENTS = 3, CODEC = 4 };

enum { NO_CODEC = 0, LZ4_CODEC = 2, ZSTD_CODEC = 3 };

typedef struct chunk {
  const unsigned *parameters;
  size_t parameter_count;
  cone_io_cursor stored;
  uint8_t *bytes; /* decoded, from HDF5's allocator */
  int64_t size;
} chunk;

static int64_t parameter(const chunk *work, size_t place) {
  return place < work->parameter_count ? work->parameters[place] : 0;
}

static int64_t take_big_endian(cone_io_cursor *cursor, int width) {
  const uint64_t value =
      __builtin_bswap64(cone_io_take_unsigned(cursor, width)) >> (64 - 8 * width);
  return (int64_t)(value & INT64_MAX);
}

static int make_room(chunk *work, uint64_t size) {
  if (size == 0 || size > (uint64_t)cone_min(BEST_RATIO * work->stored.size, LARGEST_CHUNK)) {
    return 0;
  }
  work->size = (int64_t)size;
  return (work->bytes = H5allocate_memory(size, 0)) != NULL;
}

static int decode_lzf(chunk *work) {
  const int64_t stated = parameter(work, LZF_CHUNK_BYTES);
  /* A checksum or a scaling that came first leaves another length than the chunk's. */
  const int64_t most = cone_min(BEST_LZF_RATIO * work->stored.size, LARGEST_CHUNK);
  return make_room(work, stated > 0 ? cone_min(2 * stated + 64, most) : most) &&
         (work->size =
              lzf_decompress(work->stored.bytes, work->stored.size, work->bytes, work->size)) > 0;
}

static int decode_blosc(chunk *work) {
  size_t size = 0;
  return blosc_cbuffer_validate(work->stored.bytes, work->stored.size, &size) == 0 &&
         make_room(work, size) &&
         blosc_decompress_ctx(work->stored.bytes, work->bytes, size, 1) == work->size;
}

static int unpack_block(int64_t codec, const uint8_t *from, int64_t length, uint8_t *to,
                        int64_t size) {
  return codec == ZSTD_CODEC
             ? ZSTD_decompress(to, size, from, length) == (size_t)size
             : LZ4_decompress_safe((const char *)from, (char *)to, (int)length, (int)size) == size;
}

static int decode_zstd(chunk *work) {
  const cone_io_cursor *stored = &work->stored;
  return make_room(work, ZSTD_getFrameContentSize(stored->bytes, stored->size)) &&
         unpack_block(ZSTD_CODEC, stored->bytes, stored->size, work->bytes, work->size);
}

/* The total size and a block's, and then each block after its length. A block that did not shrink
 * is stored as it is. */
static int decode_lz4(chunk *work) {
  cone_io_cursor *stored = &work->stored;
  const int64_t total = take_big_endian(stored, 8), block = take_big_endian(stored, 4);
  if (block == 0 || !make_room(work, total)) {
    return 0;
  }
  for (int64_t done = 0; done < total; done += block) {
    const int64_t size = cone_min(block, total - done), length = take_big_endian(stored, 4);
    const uint8_t *from = cone_io_take_bytes(stored, length);
    if (from && length == size) {
      memcpy(work->bytes + done, from, size);
    } else if (!from || !unpack_block(LZ4_CODEC, from, length, work->bytes + done, size)) {
      return 0;
    }
  }
  return 1;
}

/* Bit j of byte i becomes bit i of byte j. */
static uint64_t transpose_bits(uint64_t square) {
  static const uint64_t masks[] = {0x00AA00AA00AA00AA, 0x0000CCCC0000CCCC, 0x00000000F0F0F0F0};
  for (int level = 0; level < 3; ++level) {
    const int shift = 7 << level;
    const uint64_t swapped = (square ^ square >> shift) & masks[level];
    square ^= swapped | swapped << shift;
  }
  return square;
}

/* A shuffled block has one row for each bit of an element, with that bit of all its elements. */
static void unshuffle(const uint8_t *from, int64_t count, int64_t width, uint8_t *to) {
  const int64_t row_bytes = count / 8;
  for (int64_t byte = 0; byte < width; ++byte, from += count) {
    for (int64_t group = 0; group < row_bytes; ++group) {
      uint64_t square = 0;
      for (int64_t bit = 0; bit < 8; ++bit) {
        square |= (uint64_t)from[bit * row_bytes + group] << 8 * bit;
      }
      square = transpose_bits(square);
      for (int64_t element = 0; element < 8; ++element) {
        to[(8 * group + element) * width + byte] = (uint8_t)(square >> 8 * element);
      }
    }
  }
}

/* Blocks have a multiple of 8 elements. The few that are left over are stored as they are. */
static int unshuffle_blocks(chunk *work, int64_t block, uint8_t *scratch) {
  const int64_t width = parameter(work, ELEMENT_BYTES), codec = parameter(work, CODEC);
  int64_t done = 0;
  for (int64_t count; (count = cone_min(block, (work->size - done) / width) / 8 * 8) > 0;) {
    const int64_t size = count * width;
    const int64_t length = codec == NO_CODEC ? size : take_big_endian(&work->stored, 4);
    const uint8_t *from = cone_io_take_bytes(&work->stored, length);
    if (!from || (codec != NO_CODEC && !unpack_block(codec, from, length, scratch, size))) {
      return 0;
    }
    unshuffle(codec == NO_CODEC ? from : scratch, count, width, work->bytes + done);
    done += size;
  }
  const uint8_t *rest = cone_io_take_bytes(&work->stored, work->size - done);
  return rest && memcpy(work->bytes + done, rest, work->size - done);
}

static int decode_bitshuffle(chunk *work) {
  enum { USUAL_BLOCK_BYTES = 8192, FEWEST_ELEMENTS = 128 };

  const int64_t width = parameter(work, ELEMENT_BYTES), codec = parameter(work, CODEC);
  if (width == 0 || (codec != NO_CODEC && codec != LZ4_CODEC && codec != ZSTD_CODEC)) {
    return 0;
  }
  const int64_t total = codec == NO_CODEC ? work->stored.size : take_big_endian(&work->stored, 8);
  int64_t block = codec == NO_CODEC ? parameter(work, BLOCK_ELEMENTS)
                                    : take_big_endian(&work->stored, 4) / width;
  block = block ? block : cone_max(USUAL_BLOCK_BYTES / width / 8 * 8, FEWEST_ELEMENTS);
  if (block % 8 != 0 || !make_room(work, total)) {
    return 0;
  }
  uint8_t *scratch = H5allocate_memory(cone_min(block, total / width) * width + 1, 0);
  const int is_decoded = scratch && unshuffle_blocks(work, block, scratch);
  (void)H5free_memory(scratch);
  return is_decoded;
}

/* Replaces *buffer, and returns its length, or 0 on failure. */
static size_t run(int (*decode)(chunk *), chunk work, unsigned flags, size_t *capacity,
                  void **buffer) {
  if (!(flags & H5Z_FLAG_REVERSE) || work.stored.size > LARGEST_CHUNK || !decode(&work)) {
    (void)H5free_memory(work.bytes);
    return 0;
  }
  (void)H5free_memory(*buffer);
  *buffer = work.bytes;
  return *capacity = (size_t)work.size;
}

#define FILTER(name)                                                                               \
  static size_t filter_##name(unsigned flags, size_t count, const unsigned parameters[],           \
                              size_t size, size_t *capacity, void **buffer) {                      \
    const chunk work = {parameters, count, {*buffer, (int64_t)size, 0, 0}, NULL, 0};               \
    return run(decode_##name, work, flags, capacity, buffer);                                      \
  }

FILTER(lzf)
FILTER(blosc)
FILTER(lz4)
FILTER(bitshuffle)
FILTER(zstd)

static const H5Z_class2_t FILTERS[] = {
    {H5Z_CLASS_T_VERS, LZF, 0, 1, "lzf", NULL, NULL, filter_lzf},
    {H5Z_CLASS_T_VERS, BLOSC, 0, 1, "blosc", NULL, NULL, filter_blosc},
    {H5Z_CLASS_T_VERS, LZ4, 0, 1, "lz4", NULL, NULL, filter_lz4},
    {H5Z_CLASS_T_VERS, BITSHUFFLE, 0, 1, "bitshuffle", NULL, NULL, filter_bitshuffle},
    {H5Z_CLASS_T_VERS, ZSTD, 0, 1, "zstd", NULL, NULL, filter_zstd}};

static const H5Z_class2_t *built_in(H5Z_filter_t id) {
  for (size_t k = 0; k < sizeof FILTERS / sizeof *FILTERS; ++k) {
    if (FILTERS[k].id == id) {
      return &FILTERS[k];
    }
  }
  return NULL;
}

H5Z_func_t cone_io_hdf5_decoder(H5Z_filter_t id) {
  const H5Z_class2_t *filter = built_in(id);
  return filter ? filter->filter : NULL;
}

static int provide(H5Z_filter_t id) {
  return H5Zfilter_avail(id) > 0 || (built_in(id) && H5Zregister(built_in(id)) >= 0);
}

cone_status cone_io_hdf5_provide_filters(hid_t dataset, cone_error *error) {
  const hid_t properties = H5Dget_create_plist(dataset);
  /* The sources of a virtual dataset may each have another. */
  const int is_virtual = H5Pget_layout(properties) == H5D_VIRTUAL;
  for (size_t k = 0; is_virtual && k < sizeof FILTERS / sizeof *FILTERS; ++k) {
    (void)provide(FILTERS[k].id);
  }
  cone_status status = CONE_OK;
  for (int k = 0; k < H5Pget_nfilters(properties); ++k) {
    char name[40] = "";
    const H5Z_filter_t id =
        H5Pget_filter2(properties, k, NULL, NULL, NULL, sizeof name, name, NULL);
    if (!provide(id)) {
      status = cone_error_set(error, CONE_UNSUPPORTED,
                              "it is compressed by filter %d \"%s\", which is not built in; put "
                              "its plugin in a folder of HDF5_PLUGIN_PATH",
                              id, name);
    }
  }
  (void)H5Pclose(properties);
  return status;
}
