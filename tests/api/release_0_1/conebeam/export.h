/* Linkage of the public functions. */
#ifndef CONEBEAM_EXPORT_H
#define CONEBEAM_EXPORT_H

#if defined(__GNUC__)
#define CONE_API __attribute__((visibility("default")))
#define CONE_PRINTF(format_index, first_index)                                                     \
  __attribute__((format(printf, format_index, first_index)))
#else
#define CONE_API
#define CONE_PRINTF(format_index, first_index)
#endif

#ifdef __cplusplus
#define CONE_BEGIN_DECLARATIONS extern "C" {
#define CONE_END_DECLARATIONS }
#else
#define CONE_BEGIN_DECLARATIONS
#define CONE_END_DECLARATIONS
#endif

#endif
