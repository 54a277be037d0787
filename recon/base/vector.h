/* Points and directions in space. */
#ifndef RECON_BASE_VECTOR_H
#define RECON_BASE_VECTOR_H

#include <math.h>

typedef struct cone_vector {
  double x, y, z;
} cone_vector;

static inline cone_vector cone_vector_of(double x, double y, double z) {
  const cone_vector v = {x, y, z};
  return v;
}

static inline cone_vector cone_vector_load(const double values[3]) {
  return cone_vector_of(values[0], values[1], values[2]);
}

static inline void cone_vector_store(cone_vector v, double values[3]) {
  values[0] = v.x;
  values[1] = v.y;
  values[2] = v.z;
}

static inline cone_vector cone_scaled(cone_vector v, double factor) {
  return cone_vector_of(v.x * factor, v.y * factor, v.z * factor);
}

/* from + count * step */
static inline cone_vector cone_step(cone_vector from, double count, cone_vector step) {
  return cone_vector_of(from.x + count * step.x, from.y + count * step.y, from.z + count * step.z);
}

static inline cone_vector cone_minus(cone_vector a, cone_vector b) {
  return cone_step(a, -1, b);
}

static inline double cone_dot(cone_vector a, cone_vector b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline cone_vector cone_cross(cone_vector a, cone_vector b) {
  return cone_vector_of(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
}

static inline double cone_length(cone_vector v) {
  return sqrt(cone_dot(v, v));
}

static inline cone_vector cone_unit(cone_vector v) {
  return cone_scaled(v, 1 / cone_length(v));
}

/* Three vectors: the axes of a frame, or the rows of a matrix. */
typedef struct cone_basis {
  cone_vector x, y, z;
} cone_basis;

/* The dot products of `v` with each: its coordinates, if the basis is orthonormal. */
static inline cone_vector cone_into(const cone_basis *basis, cone_vector v) {
  return cone_vector_of(cone_dot(basis->x, v), cone_dot(basis->y, v), cone_dot(basis->z, v));
}

/* The vector with these coordinates. */
static inline cone_vector cone_out_of(const cone_basis *basis, cone_vector v) {
  return cone_step(cone_step(cone_scaled(basis->x, v.x), v.y, basis->y), v.z, basis->z);
}

static inline double cone_determinant(const cone_basis *basis) {
  return cone_dot(basis->x, cone_cross(basis->y, basis->z));
}

/* The basis for which cone_into gives coordinates in `basis`: the inverse, transposed. */
static inline cone_basis cone_dual(const cone_basis *basis) {
  const double scale = 1 / cone_determinant(basis);
  const cone_basis dual = {cone_scaled(cone_cross(basis->y, basis->z), scale),
                           cone_scaled(cone_cross(basis->z, basis->x), scale),
                           cone_scaled(cone_cross(basis->x, basis->y), scale)};
  return dual;
}

#endif
