#define _GNU_SOURCE
#include "hal/os/system.h"

#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "hal/base.h"

enum { LINE_SIZE = 1024, NO_NUMBER = -1 };

static FILE *open_in(const char *folder, const char *name) {
  char path[PATH_MAX];
  return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path ? fopen(path, "re")
                                                                               : NULL;
}

/* Copies what follows `key` on the first line of a file that holds it. An empty key finds the
 * first line, and one that begins with a newline must begin its line. */
static int find_line(const char *folder, const char *name, const char *key, char rest[LINE_SIZE]) {
  FILE *file = open_in(folder, name);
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

/* The tightest limit of a group and those above it, in the hierarchy at /sys/fs/cgroup/`mount`. */
static int64_t tightest_in(const char *root, const char *mount, const char *group,
                           group_limit limit) {
  int64_t least = INT64_MAX;
  for (const char *end = group + strlen(group); end; end = memrchr(group, '/', end - group)) {
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%.*s", root, mount,
                   (int)(end - group), group);
    least = cone_min(least, limit(folder));
  }
  return least;
}

static int lists(const char *list, const char *word) {
  for (const char *item = list; *item; item += strcspn(item, ","), item += *item == ',') {
    if (strcspn(item, ",") == strlen(word) && strncmp(item, word, strlen(word)) == 0) {
      return 1;
    }
  }
  return 0;
}

/* Each line of /proc/self/cgroup is "ID:CONTROLLERS:GROUP". Version 2 lists no controllers, and is
 * mounted at the top, or as "unified" beside version 1. A hierarchy of version 1 is mounted under
 * its list of controllers, or under the name of each. */
static int64_t tightest(const char *root, const char *controller, group_limit v1, group_limit v2) {
  FILE *file = open_in(root, "proc/self/cgroup");
  if (!file) {
    return INT64_MAX;
  }
  int64_t least = INT64_MAX;
  char line[LINE_SIZE];
  while (fgets(line, sizeof line, file)) {
    char *rest = line;
    (void)strsep(&rest, ":");
    const char *controllers = strsep(&rest, ":");
    const char *group = strsep(&rest, "\n");
    if (group && !*controllers) {
      least = cone_min(least, tightest_in(root, "", group, v2));
      least = cone_min(least, tightest_in(root, "unified", group, v2));
    } else if (group && lists(controllers, controller)) {
      least = cone_min(least, tightest_in(root, controllers, group, v1));
      least = cone_min(least, tightest_in(root, controller, group, v1));
    }
  }
  (void)fclose(file);
  return least;
}

static int64_t read_limit(const char *folder, const char *name, const char *key) {
  const int64_t limit = read_number(folder, name, key, 0);
  return limit < 0 ? INT64_MAX : limit;
}

/* Cached files count as used, but are dropped when memory is needed. */
static int64_t room(int64_t limit, int64_t used, int64_t active_files, int64_t inactive_files) {
  const int64_t kept = used - cone_max(active_files, 0) - cone_max(inactive_files, 0);
  return limit == INT64_MAX ? limit : cone_max(limit - cone_max(kept, 0), 0);
}

/* Above memory.high the kernel throttles a process, and above memory.max it kills it. */
static int64_t memory_v2(const char *folder) {
  return room(cone_min(read_limit(folder, "memory.max", ""), read_limit(folder, "memory.high", "")),
              read_number(folder, "memory.current", "", 0),
              read_number(folder, "memory.stat", "\nactive_file ", 0),
              read_number(folder, "memory.stat", "inactive_file ", 0));
}

/* The hierarchical limit includes those of groups above, which a container cannot see. */
static int64_t memory_v1(const char *folder) {
  return room(cone_min(read_limit(folder, "memory.limit_in_bytes", ""),
                       read_limit(folder, "memory.stat", "hierarchical_memory_limit ")),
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
  return tightest(root, "cpu", processors_v1, processors_v2);
}

int64_t cone_hal_group_free_memory(const char *root) {
  return tightest(root, "memory", memory_v1, memory_v2);
}

int cone_hal_has_nvidia_card(const char *root) {
  char bus[PATH_MAX];
  (void)snprintf(bus, sizeof bus, "%s/sys/bus/pci/devices", root);
  DIR *listing = opendir(bus);
  if (!listing) {
    return 0;
  }
  int found = 0;
  for (const struct dirent *entry; !found && (entry = readdir(listing));) {
    char folder[PATH_MAX + NAME_MAX + 1], rest[LINE_SIZE];
    (void)snprintf(folder, sizeof folder, "%s/%s", bus, entry->d_name);
    /* NVIDIA's PCI vendor ID, and the class of display and 3D controllers. */
    found =
        find_line(folder, "vendor", "\n0x10de", rest) && find_line(folder, "class", "\n0x03", rest);
  }
  (void)closedir(listing);
  return found;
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
