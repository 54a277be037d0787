#define _GNU_SOURCE
#include "recon/io/readers/hdf5/catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <zlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"

enum { MOST_NODES = 100000, DEEPEST = 10, LONGEST_PATH = 1024 };

typedef struct walk {
  cone_io_hdf5_catalog *catalog;
  int64_t parent;
  int depth;
  cone_status status;
  cone_error *error;
} walk;

/* An external file gets a new number each time that it is opened, so its name counts. */
static uint64_t identify(hid_t object) {
  H5O_info2_t facts = {0};
  char file[CONE_IO_PATH_SIZE] = "";
  (void)H5Oget_info3(object, &facts, H5O_INFO_BASIC);
  (void)H5Fget_name(object, file, sizeof file);
  uint64_t address = 0;
  memcpy(&address, &facts.token, sizeof address);
  return address ^ (uint64_t)crc32(0, (const Bytef *)file, strlen(file)) << 32;
}

static void describe_dataset(hid_t dataset, cone_io_hdf5_node *node) {
  const hid_t type = H5Dget_type(dataset), space = H5Dget_space(dataset);
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_INTEGER || kind == H5T_FLOAT || kind == H5T_ENUM) {
    node->kind = CONE_IO_HDF5_NUMBERS;
    node->rank = H5Sget_simple_extent_ndims(space);
    node->count = H5Sget_simple_extent_npoints(space);
  }
  hsize_t extent[3] = {1, 1, 1};
  if (node->rank == 2 || node->rank == 3) {
    (void)H5Sget_simple_extent_dims(space, extent + 3 - node->rank, NULL);
    for (int axis = 0; axis < 3; ++axis) {
      node->shape[axis] = (int64_t)extent[axis];
    }
  }
  (void)H5Sclose(space);
  (void)H5Tclose(type);
}

static cone_status append(walk *work, const char *name) {
  cone_io_hdf5_catalog *catalog = work->catalog;
  if (catalog->count == MOST_NODES) {
    return cone_error_set(work->error, CONE_INVALID_ARGUMENT,
                          "it has over the limit of %d groups and datasets", MOST_NODES);
  }
  if ((catalog->count & (catalog->count - 1)) == 0) {
    void *grown = realloc(catalog->nodes, cone_max(2 * catalog->count, 1) * sizeof *catalog->nodes);
    if (!grown) {
      return cone_io_out_of_memory(work->error);
    }
    catalog->nodes = grown;
  }
  char *path = NULL;
  const int is_root = work->parent < 0;
  if (asprintf(&path, "%s%s%s", is_root ? "" : catalog->nodes[work->parent].path,
               is_root ? "" : "/", name) < 0) {
    return cone_io_out_of_memory(work->error);
  }
  catalog->nodes[catalog->count] =
      (cone_io_hdf5_node){.path = path, .parent = work->parent, .end = catalog->count + 1};
  ++catalog->count;
  return CONE_OK;
}

static int is_own_ancestor(const cone_io_hdf5_catalog *catalog, const cone_io_hdf5_node *node) {
  const cone_io_hdf5_node *above = cone_io_hdf5_parent(catalog, node);
  while (above && above->identity != node->identity) {
    above = cone_io_hdf5_parent(catalog, above);
  }
  return above != NULL;
}

static herr_t visit(hid_t group, const char *name, const H5L_info2_t *link, void *user) {
  (void)link;
  walk *work = user;
  cone_io_hdf5_catalog *catalog = work->catalog;
  const int64_t place = catalog->count;
  if (place > 0 && strlen(catalog->nodes[work->parent].path) + strlen(name) > LONGEST_PATH) {
    return 0;
  }
  if ((work->status = append(work, place ? name : "")) != CONE_OK) {
    return 1;
  }
  cone_io_hdf5_node *node = &catalog->nodes[place];
  const hid_t object = H5Oopen(group, name, H5P_DEFAULT);
  if (object < 0) {
    node->kind = CONE_IO_HDF5_BROKEN_LINK;
    return 0;
  }
  node->identity = identify(object);
  if (H5Iget_type(object) == H5I_DATASET) {
    describe_dataset(object, node);
  } else if (H5Iget_type(object) == H5I_GROUP && !is_own_ancestor(catalog, node)) {
    node->kind = CONE_IO_HDF5_GROUP;
    cone_io_hdf5_attribute(object, ".", "NX_class", node->nx_class);
    walk below = {catalog, place, work->depth + 1, CONE_OK, work->error};
    if (below.depth <= DEEPEST) {
      (void)H5Literate2(object, H5_INDEX_NAME, H5_ITER_INC, NULL, visit, &below);
    }
    work->status = below.status;
    catalog->nodes[place].end = catalog->count;
  }
  (void)H5Oclose(object);
  return work->status != CONE_OK;
}

cone_status cone_io_hdf5_catalog_make(hid_t file, cone_io_hdf5_catalog *catalog,
                                      cone_error *error) {
  *catalog = (cone_io_hdf5_catalog){0};
  walk work = {catalog, -1, 0, CONE_OK, error};
  (void)visit(file, "/", NULL, &work);
  return work.status;
}

void cone_io_hdf5_catalog_free(cone_io_hdf5_catalog *catalog) {
  for (int64_t k = 0; k < catalog->count; ++k) {
    free(catalog->nodes[k].path);
  }
  free(catalog->nodes);
  *catalog = (cone_io_hdf5_catalog){0};
}

const cone_io_hdf5_node *cone_io_hdf5_find(const cone_io_hdf5_catalog *catalog,
                                           const cone_io_hdf5_node *start, const char *path) {
  path += strspn(path, "/");
  if (!start || !*path) {
    return start;
  }
  const size_t length = strcspn(path, "/");
  for (const cone_io_hdf5_node *child = start + 1; child < cone_io_hdf5_end(catalog, start);
       child = cone_io_hdf5_end(catalog, child)) {
    const char *name = cone_io_base_name(child->path);
    if (strncmp(name, path, length) == 0 && !name[length]) {
      return cone_io_hdf5_find(catalog, child, path + length);
    }
  }
  return NULL;
}
