#include "proxy/files/contents.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"

/* A larger copy has a mapping of its own. A socket may still be sending from its pages after it is
 * freed, so they must not go back to the heap. */
#define MAX_HEAP_SIZE (64 << 10)

/* The kernel pins a huge page for sending in one step, and not 4 KiB at a time. */
#define HUGE_PAGE_SIZE (2 << 20)

bool contents_allow_zero_copy(size_t size)
{
    return size > MAX_HEAP_SIZE;
}

size_t contents_cost(size_t size)
{
    if (size <= MAX_HEAP_SIZE)
        return size + 1;
    return roundup(size, size > HUGE_PAGE_SIZE / 4 ? HUGE_PAGE_SIZE : (size_t)getpagesize());
}

static char *allocate(size_t size)
{
    size_t cost = contents_cost(size);
    if (size <= MAX_HEAP_SIZE)
        return malloc(cost);
    char *bytes = mmap(NULL, cost, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    if (cost >= HUGE_PAGE_SIZE)
        (void)madvise(bytes, cost, MADV_HUGEPAGE); /* small pages do too */
    return bytes;
}

void contents_free(char *bytes, size_t size)
{
    if (size <= MAX_HEAP_SIZE)
        free(bytes);
    else
        (void)munmap(bytes, contents_cost(size)); /* a failure only leaves the pages in use */
}

char *contents_load(int fd, const struct file_version *version)
{
    char *bytes = allocate(version->size);
    struct file_version after;
    if (!bytes || (file_read_at(fd, bytes, version->size, 0) == (ssize_t)version->size &&
                   file_version_of(fd, "", 0, &after) && file_version_equal(&after, version)))
        return bytes;
    contents_free(bytes, version->size);
    return NULL;
}
