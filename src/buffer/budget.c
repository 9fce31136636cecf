#include "buffer/budget.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/file.h"

static _Atomic uint64_t memory_used, memory_size, disk_used, disk_size;

static pthread_mutex_t folder_lock = PTHREAD_MUTEX_INITIALIZER;
static struct budget_folder folder;

void budget_configure(const struct buffers_config *config)
{
    memory_size = config->size;
    disk_size = config->disk_size;
    pthread_mutex_lock(&folder_lock);
    snprintf(folder.path, sizeof folder.path, "%s",
             config->dir ? config->dir : file_temporary_folder());
    pthread_mutex_unlock(&folder_lock);
}

void budget_count_memory(ssize_t change)
{
    if (change != 0)
        memory_used += change;
}

bool budget_has_memory(void)
{
    return memory_used < memory_size;
}

bool budget_has_disk(uint64_t size)
{
    return disk_used + size <= disk_size;
}

bool budget_reserve_disk(uint64_t size, unsigned divisor)
{
    uint64_t used = disk_used;
    while (used + size <= disk_size / divisor) {
        if (atomic_compare_exchange_weak(&disk_used, &used, used + size))
            return true;
    }
    return false;
}

void budget_release_disk(uint64_t size)
{
    disk_used -= size;
}

struct budget_usage budget_usage(void)
{
    return (struct budget_usage){memory_used, disk_used};
}

struct budget_folder budget_folder(void)
{
    pthread_mutex_lock(&folder_lock);
    struct budget_folder copy = folder;
    pthread_mutex_unlock(&folder_lock);
    return copy;
}
