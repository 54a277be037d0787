#include "recon/io/readers/file_stack.h"

#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/parallel.h"
#include "recon/io/readers/image_file.h"

/* Opening a file is mostly waiting, on a network drive above all. */
#define OPENING_THREADS 8

typedef struct series {
  const char *const *given;        /* the caller's paths, while it is being opened */
  const cone_allocator *allocator; /* likewise */
  const cone_io_reading *reading;  /* likewise */
  int64_t count;
  cone_io_image_file *files;
  int64_t *first_views; /* of each file */
  const char **paths;   /* of the files and their data files */
} series;

static void close_series(void *user) {
  series *all = user;
  for (int64_t index = 0; all->files && index < all->count; ++index) {
    cone_io_image_file_close(&all->files[index]);
  }
  free(all->files);
  free(all->first_views);
  free(all->paths);
  free(all);
}

static cone_status read_series(void *user, const cone_region *region, void *pixels,
                               cone_error *error) {
  const series *all = user;
  int64_t low = 0, high = all->count;
  while (high - low > 1) {
    const int64_t middle = (low + high) / 2;
    *(all->first_views[middle] <= region->first[2] ? &low : &high) = middle;
  }
  const cone_io_image_file *file = &all->files[low];
  cone_region within = *region;
  within.first[2] -= all->first_views[low];
  return file->type == CONE_UINT16 ? cone_io_image_file_read(file, &within, pixels, error)
                                   : cone_io_image_file_read_floats(file, &within, pixels, error);
}

static cone_status open_one(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  series *all = user;
  return cone_io_image_file_open_as(all->given[index], all->reading, all->allocator,
                                    &all->files[index], error);
}

static int are_alike(const cone_io_image_file *a, const cone_io_image_file *b) {
  return a->grid.size[0] == b->grid.size[0] && a->grid.size[1] == b->grid.size[1] &&
         a->type == b->type && a->open_beam == b->open_beam;
}

/* One of the majority, by Boyer and Moore's vote, so that an odd first file is the one named. */
static const cone_io_image_file *find_typical(const series *all) {
  const cone_io_image_file *typical = all->files;
  int64_t lead = 0;
  for (int64_t index = 0; index < all->count; ++index) {
    if (lead == 0) {
      typical = &all->files[index];
    }
    lead += are_alike(typical, &all->files[index]) ? 1 : -1;
  }
  return typical;
}

static cone_status check_alike(const series *all, cone_error *error) {
  const cone_io_image_file *typical = find_typical(all);
  for (const cone_io_image_file *file = all->files; file < all->files + all->count; ++file) {
    if (!are_alike(file, typical)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "%s: has %lld x %lld pixels of %s, unlike the %lld x %lld of %s in %s",
                            file->path, (long long)file->grid.size[0],
                            (long long)file->grid.size[1], cone_io_type_name(file->type),
                            (long long)typical->grid.size[0], (long long)typical->grid.size[1],
                            cone_io_type_name(typical->type), cone_io_base_name(typical->path));
    }
  }
  return CONE_OK;
}

static cone_status describe(series *all, cone_io_stack *stack, cone_error *error) {
  const cone_io_image_file *first = all->files;
  const cone_grid *grid = &first->grid;
  stack->detector = cone_io_detector_of(grid);
  stack->source.type = first->type == CONE_UINT16 ? CONE_UINT16 : CONE_FLOAT32;
  stack->stored_type = first->type;
  stack->open_beam = first->open_beam;
  stack->white_level = all->files[all->count / 2].white_level;
  stack->border = first->border;
  stack->allocator = first->allocator;
  stack->files = all->paths;
  for (int64_t index = 0; index < all->count; ++index) {
    const cone_io_image_file *file = &all->files[index];
    all->first_views[index] = stack->view_count;
    stack->view_count += file->grid.size[2];
    stack->whole_views |= file->whole_views;
    stack->read_memory = cone_max(stack->read_memory, file->read_memory);
    all->paths[stack->file_count++] = file->path;
  }
  for (int64_t index = 0; index < all->count; ++index) {
    if (all->files[index].data_path) {
      all->paths[stack->file_count++] = all->files[index].data_path;
    }
  }
  if (stack->source.type != first->type) {
    stack->read_memory += grid->size[0] * grid->size[1] * cone_pixel_size(first->type);
  }
  if (stack->view_count > CONE_MAX_VIEWS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the files from %s on hold %lld views; the limit is %d", first->path,
                          (long long)stack->view_count, CONE_MAX_VIEWS);
  }
  return CONE_OK;
}

static cone_status open_series(series *all, cone_io_stack *stack, cone_error *error) {
  all->files = calloc(all->count, sizeof *all->files);
  all->first_views = calloc(all->count, sizeof *all->first_views);
  all->paths = calloc(2 * all->count, sizeof *all->paths);
  if (!all->files || !all->first_views || !all->paths) {
    return cone_io_out_of_memory(error);
  }
  CONE_TRY(cone_io_for_each(all->count, OPENING_THREADS, open_one, all, error));
  CONE_TRY(check_alike(all, error));
  return describe(all, stack, error);
}

cone_status cone_io_stack_open(const char *const *paths, int64_t count,
                               const cone_allocator *allocator, cone_io_stack *stack,
                               cone_error *error) {
  return cone_io_stack_open_as(paths, count, NULL, allocator, stack, error);
}

cone_status cone_io_stack_open_as(const char *const *paths, int64_t count,
                                  const cone_io_reading *reading, const cone_allocator *allocator,
                                  cone_io_stack *stack, cone_error *error) {
  *stack = (cone_io_stack){0};
  if (count < 1 || count > CONE_MAX_VIEWS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "there are %lld projection files; there must be 1 to %d",
                          (long long)count, CONE_MAX_VIEWS);
  }
  series *all = calloc(1, sizeof *all);
  if (!all) {
    return cone_io_out_of_memory(error);
  }
  all->given = paths;
  all->allocator = allocator;
  all->reading = reading;
  all->count = count;
  stack->source =
      (cone_source){.struct_size = sizeof(cone_source), .user = all, .read = read_series};
  stack->close = close_series;
  const cone_status status = open_series(all, stack, error);
  if (status != CONE_OK) {
    close_series(all);
    *stack = (cone_io_stack){0};
  }
  return status;
}
