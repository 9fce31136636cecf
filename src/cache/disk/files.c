/* Lists and removes the files in a cache's folder. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "cache/disk/internal.h"

static void set_error(struct disk_cache *disk, const char *action)
{
    disk->error = errno;
    cache_count(cache_of(disk), CACHE_DISK_FAILURES, 1);
    log_error("cache %s: cannot %s %s: %s; empty it before the next start",
              cache_of(disk)->record.name, action, disk->path, strerror(errno));
}

void disk_remove_file(struct disk_cache *disk, const char *name)
{
    disk->has_removed = true;
    if (unlinkat(disk->fd, name, 0) != 0 && errno != ENOENT)
        set_error(disk, "remove a file from");
}

/* A folder that does not exist counts as empty. */
void disk_list(struct disk_cache *disk, const char *folder,
               void (*visit)(struct disk_cache *disk, const char *name, void *context),
               void *context)
{
    int fd = openat(disk->fd, folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;
    if (!listing) {
        if (errno != ENOENT)
            set_error(disk, "list");
        if (fd >= 0)
            close(fd);
        return;
    }
    for (const struct dirent *entry; (errno = 0, entry = readdir(listing));)
        visit(disk, entry->d_name, context);
    if (errno != 0)
        set_error(disk, "list");
    closedir(listing);
}
