/* A DICOM series of CT Image Storage objects, in Explicit VR Little Endian (PS3.3 A.3, PS3.10 7).
 * Its slices are written by many threads and processes, which share the identifiers of the series
 * through a file. */
#define _GNU_SOURCE

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#include "conebeam/version.h"
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/disk.h"
#include "recon/io/writers/bands.h"
#include "recon/io/writers/format.h"

#define CT_IMAGE_STORAGE "1.2.840.10008.5.1.4.1.1.2"
#define EXPLICIT_LITTLE_ENDIAN "1.2.840.10008.1.2.1"
#define PIXEL_DATA 0x7fe00010
#define ITEM 0xfffee000
#define IMPLEMENTATION_UID "2.25.143786093412570128846253318903276401817"

#define LARGEST_RESCALED 1e9 /* fits a 32-bit integer */
#define HOUNSFIELD_OF_AIR (-1000)
#define HOUNSFIELD_WIDTH 3000 /* of the window, from air to dense bone */

/* A decimal string has at most 16 characters. */
#define DECIMAL "%.9g"
#define DECIMALS_3 DECIMAL "\\" DECIMAL "\\" DECIMAL

enum { PREAMBLE_SIZE = 128, TEXT_SIZE = 128, ELEMENTS_SIZE = 4096 };

/* The serial numbers of UIDs. Those of slices follow the last. */
enum { STUDY_UID, SERIES_UID, FRAME_UID, FIRST_SLICE_UID };

typedef struct identity {
  uint64_t random[2];
  char date[16], time[16];
} identity;

typedef struct elements {
  char bytes[ELEMENTS_SIZE];
  size_t size;
} elements;

typedef struct text {
  char value[TEXT_SIZE];
} text;

/* The UID of a random UUID (PS3.5 B.2), with `serial` mixed into its last bits. */
static text get_uid(const identity *series, int64_t serial) {
  __extension__ typedef unsigned __int128 uint128;
  const uint64_t ten_to_19 = UINT64_C(10000000000000000000);
  /* Version 4 and variant 1. Fixing the top two bits keeps each half of the digits in 64 bits. */
  const uint64_t high = (series->random[0] & 0x3fffffffffff0fff) | 0x4000000000004000;
  const uint64_t low = ((series->random[1] ^ serial) & 0x3fffffffffffffff) | 0x8000000000000000;
  const uint128 uuid = (uint128)high << 64 | low;
  text uid;
  snprintf(uid.value, sizeof uid.value, "2.25.%llu%019llu", (unsigned long long)(uuid / ten_to_19),
           (unsigned long long)(uuid % ten_to_19));
  return uid;
}

static void put(elements *out, const void *bytes, size_t size) {
  memcpy(out->bytes + out->size, bytes, size);
  out->size += size;
}

/* All of an element but its value. */
static void put_head(elements *out, uint32_t tag, const char *representation, uint32_t length) {
  const uint16_t halves[] = {tag >> 16, tag & 0xffff};
  put(out, halves, sizeof halves);
  put(out, representation, 2);
  const int is_long = representation[0] == 'O' || strcmp(representation, "SQ") == 0;
  put(out, &(uint16_t){is_long ? 0 : length}, sizeof(uint16_t));
  if (is_long) {
    put(out, &length, sizeof length);
  }
}

static void put_text(elements *out, uint32_t tag, const char *representation, const char *value) {
  const size_t length = strlen(value);
  put_head(out, tag, representation, length + length % 2);
  put(out, value, length);
  put(out, strcmp(representation, "UI") == 0 ? "" : " ", length % 2);
}

static void put_short(elements *out, uint32_t tag, int64_t value) {
  put_head(out, tag, "US", sizeof(uint16_t));
  put(out, &(uint16_t){value}, sizeof(uint16_t));
}

static void put_decimal(elements *out, uint32_t tag, double value) {
  char digits[TEXT_SIZE];
  cone_io_print(digits, sizeof digits, DECIMAL, value);
  put_text(out, tag, "DS", digits);
}

static void put_double(elements *out, uint32_t tag, double value) {
  put_head(out, tag, "FD", sizeof value);
  put(out, &value, sizeof value);
}

/* A sequence of one item. */
static void put_sequence(elements *out, uint32_t tag, const elements *item) {
  const uint16_t item_head[] = {ITEM >> 16, ITEM & 0xffff, item->size, 0};
  put_head(out, tag, "SQ", sizeof item_head + item->size);
  put(out, item_head, sizeof item_head);
  put(out, item->bytes, item->size);
}

static void put_file_meta(elements *out, const char *instance) {
  elements group = {0};
  put_head(&group, 0x00020001, "OB", 2); /* FileMetaInformationVersion */
  put(&group, "\0\1", 2);
  put_text(&group, 0x00020002, "UI", CT_IMAGE_STORAGE);       /* MediaStorageSOPClassUID */
  put_text(&group, 0x00020003, "UI", instance);               /* MediaStorageSOPInstanceUID */
  put_text(&group, 0x00020010, "UI", EXPLICIT_LITTLE_ENDIAN); /* TransferSyntaxUID */
  put_text(&group, 0x00020012, "UI", IMPLEMENTATION_UID);     /* ImplementationClassUID */
  out->size = PREAMBLE_SIZE;
  put(out, "DICM", 4);
  put_head(out, 0x00020000, "UL", sizeof(uint32_t)); /* FileMetaInformationGroupLength */
  put(out, &(uint32_t){group.size}, sizeof(uint32_t));
  put(out, group.bytes, group.size);
}

/* Attributes that must be present but that a reconstruction cannot know are left empty. */
static void put_study(elements *out, const cone_io_target *target, const identity *series,
                      const char *instance) {
  static const char *const positions[] = {[CONE_IO_NO_PATIENT] = "",
                                          [CONE_IO_HFS] = "HFS",
                                          [CONE_IO_HFP] = "HFP",
                                          [CONE_IO_FFS] = "FFS",
                                          [CONE_IO_FFP] = "FFP"};
  const char *type =
      target->slab_axis == 2 ? "DERIVED\\SECONDARY\\AXIAL" : "DERIVED\\SECONDARY\\REFORMATTED";
  put_text(out, 0x00080008, "CS", type);                                /* ImageType */
  put_text(out, 0x00080016, "UI", CT_IMAGE_STORAGE);                    /* SOPClassUID */
  put_text(out, 0x00080018, "UI", instance);                            /* SOPInstanceUID */
  put_text(out, 0x00080020, "DA", series->date);                        /* StudyDate */
  put_text(out, 0x00080030, "TM", series->time);                        /* StudyTime */
  put_text(out, 0x00080050, "SH", "");                                  /* AccessionNumber */
  put_text(out, 0x00080060, "CS", "CT");                                /* Modality */
  put_text(out, 0x00080070, "LO", "");                                  /* Manufacturer */
  put_text(out, 0x00080090, "PN", "");                                  /* ReferringPhysicianName */
  put_text(out, 0x0008103e, "LO", "FDK reconstruction");                /* SeriesDescription */
  put_text(out, 0x00100010, "PN", "");                                  /* PatientName */
  put_text(out, 0x00100020, "LO", "");                                  /* PatientID */
  put_text(out, 0x00100030, "DA", "");                                  /* PatientBirthDate */
  put_text(out, 0x00100040, "CS", "");                                  /* PatientSex */
  put_decimal(out, 0x00180050, target->grid.spacing[2]);                /* SliceThickness */
  put_text(out, 0x00180060, "DS", "");                                  /* KVP */
  put_decimal(out, 0x00180088, target->grid.spacing[2]);                /* SpacingBetweenSlices */
  put_text(out, 0x00181020, "LO", "conebeam " CONE_VERSION);            /* SoftwareVersions */
  put_text(out, 0x00185100, "CS", positions[target->patient_position]); /* PatientPosition */
  put_text(out, 0x0020000d, "UI", get_uid(series, STUDY_UID).value);
  put_text(out, 0x0020000e, "UI", get_uid(series, SERIES_UID).value);
  put_text(out, 0x00200010, "SH", "1"); /* StudyID */
  put_text(out, 0x00200011, "IS", "1"); /* SeriesNumber */
  put_text(out, 0x00200012, "IS", "1"); /* AcquisitionNumber */
}

static void put_plane(elements *out, const cone_grid *grid, const identity *series, int64_t slice) {
  const double *direction = grid->direction;
  const double height = (double)slice * grid->spacing[2];
  char value[TEXT_SIZE];
  cone_io_print(value, sizeof value, "%lld", (long long)slice + 1);
  put_text(out, 0x00200013, "IS", value); /* InstanceNumber */
  cone_io_print(value, sizeof value, DECIMALS_3, grid->origin[0] + height * direction[2],
                grid->origin[1] + height * direction[5], grid->origin[2] + height * direction[8]);
  put_text(out, 0x00200032, "DS", value); /* ImagePositionPatient */
  cone_io_print(value, sizeof value, DECIMALS_3 "\\" DECIMALS_3, direction[0], direction[3],
                direction[6], direction[1], direction[4], direction[7]);
  put_text(out, 0x00200037, "DS", value); /* ImageOrientationPatient */
  put_text(out, 0x00200052, "UI", get_uid(series, FRAME_UID).value);
  put_text(out, 0x00200060, "CS", ""); /* Laterality */
  put_text(out, 0x00201040, "LO", ""); /* PositionReferenceIndicator */
}

static void put_image(elements *out, const cone_io_target *target) {
  const cone_grid *grid = &target->grid;
  char spacing[TEXT_SIZE];
  cone_io_print(spacing, sizeof spacing, DECIMAL "\\" DECIMAL, grid->spacing[1], grid->spacing[0]);
  put_short(out, 0x00280002, 1);                  /* SamplesPerPixel */
  put_text(out, 0x00280004, "CS", "MONOCHROME2"); /* PhotometricInterpretation */
  put_short(out, 0x00280010, grid->size[1]);      /* Rows */
  put_short(out, 0x00280011, grid->size[0]);      /* Columns */
  put_text(out, 0x00280030, "DS", spacing);       /* PixelSpacing: between rows, then columns */
  put_short(out, 0x00280100, 16);                 /* BitsAllocated */
  put_short(out, 0x00280101, 16);                 /* BitsStored */
  put_short(out, 0x00280102, 15);                 /* HighBit */
  put_short(out, 0x00280103, target->type == CONE_INT16); /* PixelRepresentation */
}

/* Tells what a pixel stands for in 1/mm, which its rescaled value does not (PS3.3 C.7.6.16.2.11).
 */
static void put_real_values(elements *out, const cone_io_target *target) {
  elements unit = {0}, map = {0};
  put_text(&unit, 0x00080100, "SH", "/mm");                           /* CodeValue */
  put_text(&unit, 0x00080102, "SH", "UCUM");                          /* CodingSchemeDesignator */
  put_text(&unit, 0x00080104, "LO", "per millimeter");                /* CodeMeaning */
  put_text(&map, 0x00283003, "LO", "Linear attenuation coefficient"); /* LUTExplanation */
  put_sequence(&map, 0x004008ea, &unit);                              /* MeasurementUnitsCode */
  put_text(&map, 0x00409210, "SH", "ATTENUATION");                    /* LUTLabel */
  put_short(&map, 0x00409211, UINT16_MAX);                            /* ...LastValueMapped */
  put_short(&map, 0x00409216, 0);                                     /* ...FirstValueMapped */
  put_double(&map, 0x00409224, target->intercept);                    /* RealWorldValueIntercept */
  put_double(&map, 0x00409225, target->slope);                        /* RealWorldValueSlope */
  put_sequence(out, 0x00409096, &map);                                /* RealWorldValueMapping */
}

/* Viewers cut rescaled values down to integers. So attenuation is rescaled to the power of ten of
 * 1/mm that makes the slope 0.1 to 1, unless the values would then overflow. */
static int get_exponent(const cone_io_target *target) {
  const double largest = fabs(target->intercept) + CONE_IO_LEVELS * target->slope;
  return (int)ceil(log10(fmax(target->slope, largest / LARGEST_RESCALED)));
}

static void put_scale(elements *out, const cone_io_target *target) {
  const int exponent = target->hounsfield ? 0 : get_exponent(target);
  const double unit = pow(10, exponent);
  const double slope = target->slope / unit, intercept = target->intercept / unit;
  const int is_signed = target->type == CONE_INT16;
  const double width = is_signed ? HOUNSFIELD_WIDTH : fmax(CONE_IO_LEVELS * slope, 1);
  char name[TEXT_SIZE];
  cone_io_print(name, sizeof name, "1e%d/mm", exponent);
  put_decimal(out, 0x00281050,
              (is_signed ? HOUNSFIELD_OF_AIR : intercept) + width / 2); /* WindowCenter */
  put_decimal(out, 0x00281051, width);                                  /* WindowWidth */
  put_decimal(out, 0x00281052, intercept);                              /* RescaleIntercept */
  put_decimal(out, 0x00281053, slope);                                  /* RescaleSlope */
  put_text(out, 0x00281054, "LO", target->hounsfield ? "HU" : name);    /* RescaleType */
  if (!target->hounsfield) {
    put_real_values(out, target);
  }
}

/* The grid in the patient's axes: left, posterior, head. One who lies head first and supine has the
 * head along the rotation axis and the left along x, as in IEC 61217, whose axis is y. */
static cone_grid get_patient_grid(const cone_io_target *target) {
  const cone_grid *world = &target->grid;
  const cone_io_patient_position position = target->patient_position;
  if (position == CONE_IO_NO_PATIENT) {
    return *world;
  }
  int head = 0;
  for (int axis = 1; axis < 3; axis++) {
    const double *along = world->direction + target->slab_axis;
    head = fabs(along[3L * axis]) > fabs(along[3L * head]) ? axis : head;
  }
  const int left = head == 0, axes[3] = {left, 3 - head - left, head};
  const double supine = position == CONE_IO_HFS || position == CONE_IO_FFS ? 1 : -1;
  const double head_first = position == CONE_IO_HFS || position == CONE_IO_HFP ? 1 : -1;
  const double signs[3] = {supine * head_first, head == 1 ? -supine : supine, head_first};
  cone_grid grid = *world;
  for (int row = 0; row < 3; row++) {
    grid.origin[row] = signs[row] * world->origin[axes[row]];
    for (int index = 0; index < 3; index++) {
      grid.direction[3 * row + index] = signs[row] * world->direction[3 * axes[row] + index] + 0.0;
    }
  }
  return grid;
}

static cone_status create(const cone_io_target *target, cone_error *error) {
  identity series = {0};
  if (getrandom(series.random, sizeof series.random, 0) != sizeof series.random) {
    return cone_io_system_error(error, "draw identifiers for", target->path);
  }
  struct tm now;
  localtime_r(&(time_t){time(NULL)}, &now);
  strftime(series.date, sizeof series.date, "%Y%m%d", &now);
  strftime(series.time, sizeof series.time, "%H%M%S", &now);
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_make_path(path, error, "%s/identity", target->scratch));
  return cone_io_create_file(path, &series, sizeof series, sizeof series, error);
}

static cone_status get_head(const cone_io_target *target, int64_t slice, elements *head,
                            cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  identity series;
  CONE_TRY(cone_io_make_path(path, error, "%s/identity", target->scratch));
  CONE_TRY(cone_io_read_file_at(path, 0, &series, sizeof series, error));
  const text instance = get_uid(&series, FIRST_SLICE_UID + slice);
  const cone_grid grid = get_patient_grid(target);
  *head = (elements){0};
  put_file_meta(head, instance.value);
  put_study(head, target, &series, instance.value);
  put_plane(head, &grid, &series, slice);
  put_image(head, target);
  put_scale(head, target);
  put_head(head, PIXEL_DATA, "OW", cone_io_slice_bytes(target));
  return CONE_OK;
}

static cone_status write_slice(const cone_io_target *target, const cone_io_bands *bands,
                               cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  elements head;
  CONE_TRY(get_head(target, bands->rectangle.first[2], &head, error));
  CONE_TRY(cone_io_series_path(target, bands->rectangle.first[2], path, error));
  CONE_TRY(cone_io_create_file(path, head.bytes, (int64_t)head.size, (int64_t)head.size, error));
  return cone_io_write_bands(bands, path, (int64_t)head.size, error);
}

/* Gives a slice that release 0.1.0 wrote, whose head is shorter, the head of the others. */
static cone_status renew_slice(const cone_io_target *target, int64_t slice, void *buffer,
                               cone_error *error) {
  char path[CONE_IO_PATH_SIZE], renewed[CONE_IO_PATH_SIZE];
  elements head;
  CONE_TRY(get_head(target, slice, &head, error));
  CONE_TRY(cone_io_series_path(target, slice, path, error));
  const int64_t bytes = cone_io_slice_bytes(target), size = (int64_t)head.size;
  const int64_t start = cone_io_length_of(path) - bytes;
  if (start == size) {
    return CONE_OK;
  }
  CONE_TRY(cone_io_make_path(renewed, error, "%s/renewed", target->scratch));
  CONE_TRY(cone_io_create_file(renewed, head.bytes, size, size, error));
  for (int64_t done = 0; done < bytes; done += CONE_IO_BAND_BYTES) {
    const int64_t count = cone_min(bytes - done, CONE_IO_BAND_BYTES);
    CONE_TRY(cone_io_read_file_at(path, start + done, buffer, count, error));
    CONE_TRY(cone_io_write_file_at(renewed, size + done, buffer, count, error));
  }
  return rename(renewed, path) == 0 ? CONE_OK : cone_io_system_error(error, "replace", path);
}

static cone_status finish(const cone_io_target *target, cone_error *error) {
  void *buffer;
  CONE_TRY(cone_io_target_allocate(target, CONE_IO_BAND_BYTES, &buffer, error));
  cone_status status = CONE_OK;
  for (int64_t slice = 0; slice < target->grid.size[2] && status == CONE_OK; slice++) {
    status = renew_slice(target, slice, buffer, error);
  }
  cone_hal_release(&target->allocator, buffer);
  return status;
}

static int is_ours(const char *folder, const char *name, const char *path) {
  (void)folder, (void)name;
  return cone_io_file_mentions(path, IMPLEMENTATION_UID);
}

/* The pixels end the file, after the head of their element. */
static int is_whole(const cone_io_target *target, const char *path) {
  elements expected = {0}, found;
  put_head(&expected, PIXEL_DATA, "OW", cone_io_slice_bytes(target));
  const int64_t size = (int64_t)expected.size;
  const int64_t start = cone_io_length_of(path) - cone_io_slice_bytes(target) - size;
  return start > 0 && cone_io_read_file_at(path, start, found.bytes, size, NULL) == CONE_OK &&
         memcmp(found.bytes, expected.bytes, expected.size) == 0;
}

static int holds_slices(const cone_io_target *target, const cone_region *box) {
  char path[CONE_IO_PATH_SIZE];
  return cone_io_make_path(path, NULL, "%s/identity", target->scratch) == CONE_OK &&
         cone_io_length_of(path) == sizeof(identity) && cone_io_series_holds(target, box, is_whole);
}

static cone_status read_rectangle(const cone_io_target *target, const cone_region *region,
                                  void *pixels, cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_series_path(target, region->first[2], path, error));
  if (!is_whole(target, path)) {
    return cone_error_set(error, CONE_IO_ERROR, "%s is missing or cut off", path);
  }
  cone_region rectangle = *region;
  rectangle.first[2] = 0;
  return cone_io_read_box(path, cone_io_length_of(path) - cone_io_slice_bytes(target),
                          target->grid.size, sizeof(uint16_t), &rectangle, pixels, error);
}

/* The largest square slice whose length in bytes fits in 32 bits. */
enum { LARGEST_SIZE = 46340 };

const cone_io_format cone_io_format_dicom = {.name = "dicom",
                                             .largest_size = LARGEST_SIZE,
                                             .only_16_bit = 1,
                                             .is_folder = 1,
                                             .series_suffix = ".dcm",
                                             .create = create,
                                             .write_slice = write_slice,
                                             .read = read_rectangle,
                                             .holds = holds_slices,
                                             .finish = finish,
                                             .is_ours = is_ours};
