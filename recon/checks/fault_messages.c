/* The warnings about faulty views, with lists that can be typed back. */
#include <inttypes.h>
#include <stdio.h>

#include "recon/base/log.h"
#include "recon/checks/view_check.h"

enum { LIST_SIZE = 320, RANGE_SIZE = 48 };

typedef struct view_list {
  int64_t count;
  char text[LIST_SIZE + RANGE_SIZE]; /* such as "3,30-39"; one that is too long ends in dots */
} view_list;

static view_list list_views(const uint8_t *faults, const int64_t *numbers, int64_t count, int mask,
                            int fault) {
  view_list list = {0};
  int length = 0;
  for (int64_t first = 0, end; first < count; first = end + 1) {
    for (end = first; end < count && (faults[end] & mask) == fault;) {
      ++end;
    }
    list.count += end - first;
    if (end == first || length >= LIST_SIZE) {
      continue;
    }
    const int64_t from = numbers ? numbers[first] : first,
                  to = numbers ? numbers[end - 1] : end - 1;
    length += snprintf(list.text + length, RANGE_SIZE / 2, "%s%" PRId64, length ? "," : "", from);
    length += to > from ? snprintf(list.text + length, RANGE_SIZE / 4, "-%" PRId64, to) : 0;
    length += length >= LIST_SIZE ? snprintf(list.text + length, RANGE_SIZE / 4, ",...") : 0;
  }
  return list;
}

void cone_warn_of_faults(const uint8_t *faults, const int64_t *numbers, int64_t count,
                         int drops_void, const cone_logger *logger) {
  static const struct {
    cone_view_fault fault;
    const char *code, *state;
  } kinds[] = {
      {CONE_VIEW_UNWRITTEN, "unwritten-views", "never written, or only in part"},
      {CONE_VIEW_BLOCKED, "blocked-views", "blocked, or taken with the beam off"},
      {CONE_VIEW_BLANK, "blank-views", "blank, or lacking a part of the object"},
      {CONE_VIEW_SATURATED, "saturated-views", "saturated"},
      {CONE_VIEW_REPEATED, "repeated-views", "a repeat of the view before, at another angle"}};

  const int mask = drops_void ? UINT8_MAX : UINT8_MAX & ~CONE_VIEW_IS_VOID;
  for (size_t k = 0; k < sizeof kinds / sizeof *kinds; ++k) {
    const int fault = (int)kinds[k].fault;
    const view_list dropped = list_views(faults, numbers, count, mask, fault | CONE_VIEW_IS_VOID);
    const view_list kept = list_views(faults, numbers, count, mask, fault);
    if (dropped.count > 0) {
      cone_warn(logger, kinds[k].code,
                "%" PRId64 " of %" PRId64 " views: %s; left out, as by `skip_views` %s",
                dropped.count, count, kinds[k].state, dropped.text);
    }
    if (kept.count > 0) {
      cone_warn(logger, kinds[k].code,
                "%" PRId64 " of %" PRId64 " views: %s; to leave them out, give `skip_views` %s",
                kept.count, count, kinds[k].state, kept.text);
    }
  }
}
