/* The machine's limits on this process, and the process's identity. Any thread may call this. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The CPUs in the affinity mask, or the cgroup's quota if that is less. At least 1. */
unsigned machine_cpus(void);

/* Returns the tightest CPU quota of the process's cgroup and its parents, in whole CPUs, or 0 if
 * there is none. `root` is a prefix for every path, and is empty except in tests. */
unsigned machine_cpu_quota(const char *root);

/* Raises the soft limit on descriptors as far as it may go, and returns it. */
size_t machine_raise_descriptor_limit(void);

/* Grows the kernel's table of descriptors. Call it before any thread starts: after that, each
 * doubling stalls a worker for some 20 ms. */
void machine_reserve_descriptors(size_t limit);

/* Returns a hash of the host name and the configuration's path, which is stable across restarts. */
uint64_t machine_identity(const char *config_path);

/* Gives the path by which the program was started. Symbolic links are not followed, so a deploy may
 * repoint one before an upgrade. */
void machine_program_path(char *path, size_t size);
