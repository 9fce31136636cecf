#include "proxy/files/lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "http/file_name.h"
#include "proxy/files/beneath.h"
#include "proxy/files/contents.h"

/* Two ticks of the slowest clock that a kernel stamps files with. */
#define TIMESTAMP_STEP (20 * MILLISECOND)

/* Brotli comes first, since at its best setting it makes the smallest files. */
static const enum coding twin_order[] = {CODING_BROTLI, CODING_ZSTD, CODING_GZIP};

const char *twin_suffix(enum coding coding)
{
    static const char *const suffixes[CODING_COUNT] = {[CODING_IDENTITY] = "",
                                                       [CODING_GZIP] = ".gz",
                                                       [CODING_BROTLI] = ".br",
                                                       [CODING_ZSTD] = ".zst"};
    return suffixes[coding];
}

struct slice twin_original(struct slice name)
{
    struct slice ending = file_name_ending(name);
    for (size_t i = 0; i < LENGTH_OF(twin_order); i++) {
        if (slice_is_any_case(ending, twin_suffix(twin_order[i])))
            return slice_between(name.data, ending.data);
    }
    return slice_of("");
}

/* Some compressors copy the original's time without its fraction of a second. */
bool twin_is_fresh(const struct file_version *twin, const struct file_version *original)
{
    struct statx_timestamp made = twin->modified;
    struct statx_timestamp edited = original->modified;
    if (!S_ISREG(twin->mode) || twin->size == 0)
        return false;
    return made.tv_sec != edited.tv_sec ? made.tv_sec > edited.tv_sec
                                        : made.tv_nsec == 0 || made.tv_nsec >= edited.tv_nsec;
}

static bool join_path(char path[PATH_MAX], const char *root, const char *name, enum coding coding)
{
    const char *suffix = twin_suffix(coding);
    if (strlen(root) + 1 + strlen(name) + strlen(suffix) >= PATH_MAX)
        return false;
    stpcpy(stpcpy(stpcpy(stpcpy(path, root), "/"), name), suffix);
    return true;
}

static void set_error(struct file_lookup *lookup, int error)
{
    lookup->error = error;
    switch (error) {
    case ENOENT:
    case ENOTDIR:
    case ENAMETOOLONG:
    case ELOOP:
    case EINVAL: /* some file systems forbid some characters in a name */
    case EILSEQ:
        lookup->status = FILE_IS_MISSING;
        break;
    case ENXIO:
        lookup->status = FILE_IS_SPECIAL;
        break;
    case EXDEV:
        lookup->status = FILE_IS_OUTSIDE;
        break;
    case EACCES:
    case EPERM:
        lookup->status = FILE_IS_DENIED;
        break;
    default:
        lookup->status = FILE_HAS_FAILED;
    }
}

static void find_twins(struct file_lookup *lookup, const char *root)
{
    for (size_t i = 0; i < LENGTH_OF(twin_order); i++) {
        char path[PATH_MAX];
        enum coding coding = twin_order[i];
        if (join_path(path, root, lookup->name, coding) &&
            file_version_of(AT_FDCWD, path, 0, &lookup->versions[coding]) &&
            twin_is_fresh(&lookup->versions[coding], file_lookup_version(lookup)))
            lookup->twins.items[lookup->twins.count++] = coding;
    }
}

/* The tag leaves out the inode, so that servers with copies of a file agree on it. Reproducible
 * builds date every file to the start of 1970, which would give all versions of one size one tag
 * and one date. Such a file goes by the time when it was put in place. */
static void set_validators(struct file_lookup *lookup)
{
    const struct file_version *version = file_lookup_version(lookup);
    struct statx_timestamp when =
        version->modified.tv_sec > 1 ? version->modified : version->changed;
    snprintf(lookup->etag, sizeof lookup->etag, "\"%" PRIx64 ".%x-%" PRIx64 "\"",
             (uint64_t)when.tv_sec, when.tv_nsec, version->size);
    lookup->last_modified = http_date_format(MIN(when.tv_sec, time(NULL)));
}

/* If the file cannot be read whole, it stays open, and its reader meets the same trouble. */
static void load_or_keep_open(struct file_lookup *lookup, int fd)
{
    const struct file_version *version = file_lookup_version(lookup);
    if (version->size <= lookup->max_loaded)
        lookup->bytes = contents_load(fd, version);
    if (lookup->bytes)
        close(fd);
    else if (!(lookup->file = open_file_create(fd, version)))
        set_error(lookup, ENOMEM);
}

/* The root is resolved once, so that the file and its twins come from the same release. */
void file_lookup_run(struct file_lookup *lookup)
{
    char root[PATH_MAX];
    char real[PATH_MAX];
    int fd = realpath(lookup->root, root) ? open_beneath(root, lookup->name, real) : -1;
    if (fd < 0) {
        set_error(lookup, errno);
        return;
    }

    struct file_version *version = &lookup->versions[CODING_IDENTITY];
    if (file_name_is_hidden_target(slice_of(real + strlen(root)))) {
        lookup->status = FILE_IS_HIDDEN;
        lookup->error = EPERM;
    } else if (!file_version_of(fd, "", 0, version)) {
        set_error(lookup, errno);
    } else if (S_ISDIR(version->mode)) {
        lookup->status = FILE_IS_FOLDER;
    } else if (!S_ISREG(version->mode)) {
        set_error(lookup, ENXIO);
    } else if (!(lookup->real_name = strdup(strrchr(real, '/') + 1))) {
        set_error(lookup, ENOMEM);
    } else {
        lookup->status = FILE_IS_REGULAR;
        set_validators(lookup);
        if (lookup->seeks_twins)
            find_twins(lookup, root);
        load_or_keep_open(lookup, fd);
        return;
    }
    close(fd);
}

void file_lookup_free(struct file_lookup *lookup)
{
    if (lookup->bytes)
        contents_free(lookup->bytes, file_lookup_version(lookup)->size);
    open_file_release(lookup->file);
    free(lookup->real_name);
}

/* With O_PATH, the file system is not asked to open anything. The path may now lead anywhere, but
 * it passes only if it leads to the very file that was found inside the root. */
static enum lookup_check check_version(const struct file_lookup *lookup, enum coding coding)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_CACHED};
    struct file_version now = {0};
    char path[PATH_MAX];
    if (!join_path(path, lookup->root, lookup->name, coding))
        return LOOKUP_IS_UNCONFIRMED;
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);

    /* tmpfs does not remember missing names. But a twin that had just been made would be in the
     * kernel's cache, as its original is. */
    bool is_missing =
        fd < 0 &&
        (errno == ENOENT || errno == ENOTDIR ||
         (errno == EAGAIN && coding != CODING_IDENTITY && lookup->versions[coding].mode == 0));
    bool is_known = is_missing || (fd >= 0 && file_version_of(fd, "", AT_STATX_DONT_SYNC, &now));
    if (fd >= 0)
        close(fd);
    if (!is_known)
        return LOOKUP_IS_UNCONFIRMED;
    if (is_missing && coding == CODING_IDENTITY && errno != lookup->error)
        return LOOKUP_IS_OUTDATED;
    return file_version_equal(&now, &lookup->versions[coding]) ? LOOKUP_IS_CURRENT
                                                               : LOOKUP_IS_OUTDATED;
}

enum lookup_check file_lookup_check(const struct file_lookup *lookup)
{
    size_t twins =
        lookup->seeks_twins && lookup->status == FILE_IS_REGULAR ? LENGTH_OF(twin_order) : 0;
    enum lookup_check check = check_version(lookup, CODING_IDENTITY);
    for (size_t i = 0; check == LOOKUP_IS_CURRENT && i < twins; i++)
        check = check_version(lookup, twin_order[i]);
    return check;
}

bool file_lookup_is_racy(const struct file_lookup *lookup)
{
    struct statx_timestamp changed = file_lookup_version(lookup)->changed;
    nanos now = clock_wall();
    if (lookup->status != FILE_IS_REGULAR || changed.tv_sec < now / SECOND - 1 ||
        changed.tv_sec > now / SECOND + 1)
        return false;
    return now - (changed.tv_sec * SECOND + changed.tv_nsec) < TIMESTAMP_STEP;
}
