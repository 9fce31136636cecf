#include "daemon/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/hash.h"
#include "daemon/admin/default_path.h"

#define MAX_RESERVED_DESCRIPTORS 65536 /* costs 512 KiB of kernel memory */

/* Reads a number from a cgroup file. Returns NAN for "max", -1 and anything else that is not a
 * limit. */
static double number_in(const char *folder, const char *name, unsigned position)
{
    char path[PATH_MAX + 32];
    char line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return NAN;
    struct slice rest = slice_of(fgets(line, sizeof line, file) ? line : "");
    fclose(file);
    while (position-- > 0)
        slice_split(&rest, ' ');
    uint64_t number;
    return slice_to_number(slice_trim(slice_split(&rest, ' ')), &number) ? (double)number : NAN;
}

static double quota_in(const char *folder)
{
    return fmin(number_in(folder, "cpu.max", 0) / number_in(folder, "cpu.max", 1),
                number_in(folder, "cpu.cfs_quota_us", 0) /
                    number_in(folder, "cpu.cfs_period_us", 0));
}

/* In a container the mount may start part of the way down the path, so every parent is tried. */
static double tightest_quota(const char *root, const char *mount, struct slice group)
{
    double tightest = NAN;
    for (;;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s%s%.*s", root, mount, SLICE_ARGS(group));
        tightest = fmin(tightest, quota_in(folder));
        const char *slash = memrchr(group.data, '/', group.length);
        if (!slash)
            return tightest;
        group = slice_between(group.data, slash);
    }
}

/* A line is ID:CONTROLLERS:PATH, with no controllers under cgroup v2. */
static double quota_for_line(const char *root, struct slice line)
{
    slice_split(&line, ':');
    struct slice controllers = slice_split(&line, ':');
    if (controllers.length == 0)
        return tightest_quota(root, "/sys/fs/cgroup", line);
    while (controllers.length > 0) {
        if (slice_is(slice_split(&controllers, ','), "cpu"))
            return tightest_quota(root, "/sys/fs/cgroup/cpu", line);
    }
    return NAN;
}

unsigned machine_cpu_quota(const char *root)
{
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    if (!groups)
        return 0;
    double quota = NAN;
    while (fgets(line, sizeof line, groups))
        quota = fmin(quota, quota_for_line(root, slice_trim(slice_of(line))));
    fclose(groups);
    return quota < UINT_MAX ? (unsigned)ceil(quota) : 0;
}

unsigned machine_cpus(void)
{
    cpu_set_t allowed;
    long cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                    : sysconf(_SC_NPROCESSORS_ONLN);
    unsigned quota = machine_cpu_quota("");
    return MAX(1, quota != 0 ? MIN(cpus, quota) : cpus);
}

size_t machine_raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return FD_SETSIZE;
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return MIN(setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.rlim_max : limit.rlim_cur, INT_MAX);
}

void machine_reserve_descriptors(size_t limit)
{
    int highest =
        fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, (int)MIN(limit, MAX_RESERVED_DESCRIPTORS) - 1);
    if (highest >= 0)
        close(highest);
}

uint64_t machine_identity(const char *config_path)
{
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1); /* without it, the file alone decides */
    return hash_seeded(slice_of(host), fingerprint_of_file(config_path));
}

void machine_program_path(char *path, size_t size)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives it as a number */
    const char *started_as = (const char *)getauxval(AT_EXECFN);
    snprintf(path, size, "%s", started_as ? started_as : program_invocation_name);
}
