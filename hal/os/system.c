#define _GNU_SOURCE
#include "hal/os/system.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "hal/base.h"

enum { LINE_SIZE = 1024, NO_NUMBER = -1 };

/* Copies what follows `key` on the first line of a file that holds it. An empty key finds the
 * first line, and one that begins with a newline must begin its line. */
static int find_line(const char *folder, const char *name, const char *key, char rest[LINE_SIZE]) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) {
    return 0;
  }
  FILE *file = fopen(path, "re");
  if (!file) {
    return 0;
  }
  char line[LINE_SIZE] = "\n";
  const char *found = NULL;
  while (!found && fgets(line + 1, sizeof line - 1, file)) {
    found = strstr(*key ? line : line + 1, key);
  }
  (void)fclose(file);
  if (found) {
    found += strlen(key);
    (void)snprintf(rest, LINE_SIZE, "%.*s", (int)strcspn(found, "\n"), found);
  }
  return found != NULL;
}

/* The number after `key`, with `skip` others before it. "max" and -1 give NO_NUMBER. */
static int64_t read_number(const char *folder, const char *name, const char *key, int skip) {
  char rest[LINE_SIZE];
  if (!find_line(folder, name, key, rest)) {
    return NO_NUMBER;
  }
  char *end = rest;
  int64_t number = NO_NUMBER;
  for (int k = 0; k <= skip; ++k) {
    const char *start = end;
    number = strtoll(start, &end, 10);
    if (end == start) {
      return NO_NUMBER;
    }
  }
  return number;
}

typedef int64_t (*group_limit)(const char *folder);

/* The tightest limit of this process's group and those above it, in one hierarchy. */
static int64_t tightest(const char *root, const char *key, const char *mount, group_limit limit) {
  char group[LINE_SIZE];
  if (!find_line(root, "proc/self/cgroup", key, group)) {
    return INT64_MAX;
  }
  int64_t least = INT64_MAX;
  for (char *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
    *cut = '\0';
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root, mount, group);
    least = cone_min(least, limit(folder));
  }
  return least;
}

/* Cached files count as used, but are dropped when memory is needed. */
static int64_t room(int64_t limit, int64_t used, int64_t active_files, int64_t inactive_files) {
  const int64_t kept = used - cone_max(active_files, 0) - cone_max(inactive_files, 0);
  return limit < 0 ? INT64_MAX : cone_max(limit - cone_max(kept, 0), 0);
}

static int64_t memory_v2(const char *folder) {
  return room(read_number(folder, "memory.max", "", 0),
              read_number(folder, "memory.current", "", 0),
              read_number(folder, "memory.stat", "\nactive_file ", 0),
              read_number(folder, "memory.stat", "inactive_file ", 0));
}

static int64_t memory_v1(const char *folder) {
  return room(read_number(folder, "memory.limit_in_bytes", "", 0),
              read_number(folder, "memory.usage_in_bytes", "", 0),
              read_number(folder, "memory.stat", "total_active_file ", 0),
              read_number(folder, "memory.stat", "total_inactive_file ", 0));
}

static int64_t share(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? cone_divide_up(quota, period) : INT64_MAX;
}

static int64_t processors_v2(const char *folder) {
  return share(read_number(folder, "cpu.max", "", 0), read_number(folder, "cpu.max", "", 1));
}

static int64_t processors_v1(const char *folder) {
  return share(read_number(folder, "cpu.cfs_quota_us", "", 0),
               read_number(folder, "cpu.cfs_period_us", "", 0));
}

int64_t cone_hal_group_processors(const char *root) {
  return cone_min(tightest(root, "\n0::", "", processors_v2),
                  tightest(root, ":cpu,cpuacct:", "/cpu,cpuacct", processors_v1));
}

int64_t cone_hal_group_free_memory(const char *root) {
  return cone_min(tightest(root, "\n0::", "", memory_v2),
                  tightest(root, ":memory:", "/memory", memory_v1));
}

int32_t cone_hal_processors(void) {
  cpu_set_t set;
  const int64_t allowed =
      sched_getaffinity(0, sizeof set, &set) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&set);
  return (int32_t)cone_max(cone_min(allowed, cone_hal_group_processors("")), 1);
}

int64_t cone_hal_free_memory(void) {
  const int64_t kibibytes = read_number("/proc", "meminfo", "MemAvailable:", 0);
  const int64_t machine =
      kibibytes >= 0 ? kibibytes * 1024 : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return cone_min(machine, cone_hal_group_free_memory(""));
}

int64_t cone_hal_process(void) {
  return getpid();
}

double cone_hal_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
