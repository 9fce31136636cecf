/* Finds out what one name under a root stands for. A lookup is run once, on a disk thread, and only
 * read after that. */
#pragma once

#include <limits.h>

#include "http/coding.h"
#include "http/date.h"
#include "io/open_file.h"

/* A file up to this size is always read into memory. */
#define SMALL_FILE_SIZE (64 << 10)

enum file_status {
    FILE_IS_REGULAR,
    FILE_IS_FOLDER,
    FILE_IS_MISSING,
    FILE_IS_SPECIAL, /* a FIFO, a socket or a device */
    FILE_IS_OUTSIDE, /* a symlink leads out of the root */
    FILE_IS_HIDDEN,  /* a symlink leads to a dotfile, or into a dot folder */
    FILE_IS_DENIED,
    FILE_HAS_FAILED,
};

struct file_lookup {
    /* The question. */
    const char *root;
    const char *name;
    bool seeks_twins;
    size_t max_loaded; /* a larger file is left open, and not read */

    /* The answer. */
    enum file_status status;
    int error;                                  /* an errno, or 0 */
    struct file_version versions[CODING_COUNT]; /* of the file itself, and of its twins */

    /* The rest is for a regular file, which has either `bytes` or `file`. */
    char *bytes;
    struct open_file *file;
    char *real_name;      /* the last segment of its path, after symlinks */
    struct codings twins; /* those that exist and are not stale, the preferred one first */
    char etag[sizeof "\"ffffffffffffffff.ffffffff-ffffffffffffffff\""];
    struct http_date last_modified;
};

/* Waits for the disk. */
void file_lookup_run(struct file_lookup *lookup);
void file_lookup_free(struct file_lookup *lookup);

enum lookup_check {
    LOOKUP_IS_CURRENT,
    LOOKUP_IS_OUTDATED,
    LOOKUP_IS_UNCONFIRMED,
};

/* Whether the lookup would give the same answer now. This asks only the kernel's caches, so it
 * never waits for the disk. They can never tell before Linux 5.12, where a sandbox blocks openat2,
 * or for a symlink on a read-only mount whose time of access is due for an update. */
enum lookup_check file_lookup_check(const struct file_lookup *lookup);

/* Whether a further change could leave the file's timestamps as they are, since the clock that sets
 * them has not ticked yet. */
bool file_lookup_is_racy(const struct file_lookup *lookup);

static inline const struct file_version *file_lookup_version(const struct file_lookup *lookup)
{
    return &lookup->versions[CODING_IDENTITY];
}

/* What a twin adds to the name of its original, such as ".gz". */
const char *twin_suffix(enum coding coding);

/* The name without a twin's suffix, or an empty slice if it has no such suffix. */
struct slice twin_original(struct slice name);

/* Whether a twin may be sent in place of its original. */
bool twin_is_fresh(const struct file_version *twin, const struct file_version *original);
