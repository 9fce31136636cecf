#include "daemon/admin/default_path.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"

#define SYSTEM_FOLDER "/run/evenkeel"

/* Symbolic links are resolved in the folder but not in the file name, which a deploy may point
 * elsewhere. */
uint32_t fingerprint_of_file(const char *path)
{
    const char *slash = strrchr(path, '/');
    char folder[PATH_MAX];
    char resolved[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    return hash_pair(hash_bytes(slice_of(realpath(folder, resolved) ? resolved : folder)),
                     hash_bytes(slice_of(slash ? slash + 1 : path)));
}

static bool is_safe(const char *folder, bool to_serve)
{
    struct stat found;
    if (lstat(folder, &found) != 0 || !S_ISDIR(found.st_mode) || (found.st_mode & S_IWOTH))
        return false;
    /* Only root can have made the system's folder, so its owner is trusted. */
    return found.st_uid == geteuid() || (!to_serve && strcmp(folder, SYSTEM_FOLDER) == 0);
}

static void add_if_usable(struct default_paths *paths, const char *folder, uint32_t fingerprint,
                          bool to_serve)
{
    if (to_serve && paths->count == 0)
        (void)mkdir(folder, 0755); /* is_safe checks the result */
    struct text shared = {0};
    struct text own = {0};
    text_printf(&shared, "%s/admin.sock", folder);
    text_printf(&own, "%s/admin-%08" PRIx32 ".sock", folder, fingerprint);
    if (is_safe(folder, to_serve) && !shared.failed && !own.failed &&
        address_from_path(&paths->items[paths->count].shared, shared.data) &&
        address_from_path(&paths->items[paths->count].own, own.data))
        paths->count++;
    text_free(&shared);
    text_free(&own);
}

struct default_paths default_paths_find(const char *config_path, bool to_serve)
{
    struct default_paths paths = {.count = 0};
    uint32_t fingerprint = config_path ? fingerprint_of_file(config_path) : 0;
    const char *session_folder = getenv("XDG_RUNTIME_DIR");
    char folder[PATH_MAX];

    if (geteuid() == 0)
        add_if_usable(&paths, SYSTEM_FOLDER, fingerprint, to_serve);
    if (session_folder && session_folder[0] == '/') {
        snprintf(folder, sizeof folder, "%s/evenkeel", session_folder);
        add_if_usable(&paths, folder, fingerprint, to_serve);
    }
    snprintf(folder, sizeof folder, "/tmp/evenkeel-%u", (unsigned)geteuid());
    add_if_usable(&paths, folder, fingerprint, to_serve);
    if (geteuid() != 0)
        add_if_usable(&paths, SYSTEM_FOLDER, fingerprint, to_serve);
    return paths;
}
