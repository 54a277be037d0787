/* The groups and datasets of an HDF5 file, with links followed. */
#ifndef RECON_IO_READERS_HDF5_CATALOG_H
#define RECON_IO_READERS_HDF5_CATALOG_H

#include "recon/io/readers/hdf5/file.h"

typedef enum cone_io_hdf5_kind {
  CONE_IO_HDF5_OTHER,
  CONE_IO_HDF5_GROUP,
  CONE_IO_HDF5_NUMBERS,
  CONE_IO_HDF5_BROKEN_LINK
} cone_io_hdf5_kind;

/* A node's descendants follow it directly. */
typedef struct cone_io_hdf5_node {
  char *path; /* "" for the root, and otherwise like "/entry/data" */
  cone_io_hdf5_kind kind;
  int64_t parent, end; /* places in the catalog: -1 for the root's parent; after its descendants */
  uint64_t identity;   /* the same for all links to one object */
  char nx_class[CONE_IO_HDF5_TEXT_SIZE];
  int rank;
  int64_t count;    /* of its numbers */
  int64_t shape[3]; /* frames, rows and columns, if its rank is 2 or 3 */
} cone_io_hdf5_node;

typedef struct cone_io_hdf5_catalog {
  cone_io_hdf5_node *nodes; /* the root comes first */
  int64_t count;
} cone_io_hdf5_catalog;

/* Call it within cone_io_with_hdf5. Free the catalog after a failure too. */
cone_status cone_io_hdf5_catalog_make(hid_t file, cone_io_hdf5_catalog *catalog, cone_error *error);

void cone_io_hdf5_catalog_free(cone_io_hdf5_catalog *catalog);

/* The node that a path leads to from `start`, or NULL. `start` may be NULL, and has no nodes. */
const cone_io_hdf5_node *cone_io_hdf5_find(const cone_io_hdf5_catalog *catalog,
                                           const cone_io_hdf5_node *start, const char *path);

/* NULL for the root. */
static inline const cone_io_hdf5_node *cone_io_hdf5_parent(const cone_io_hdf5_catalog *catalog,
                                                           const cone_io_hdf5_node *node) {
  return node->parent < 0 ? NULL : catalog->nodes + node->parent;
}

/* What follows the node's last descendant. */
static inline const cone_io_hdf5_node *cone_io_hdf5_end(const cone_io_hdf5_catalog *catalog,
                                                        const cone_io_hdf5_node *node) {
  return catalog->nodes + node->end;
}

#endif
