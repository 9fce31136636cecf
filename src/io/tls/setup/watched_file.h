/* What the watchers of certificates and of client trust share: when to read a file again, and how
 * to keep its fault. For one thread at a time, which may block. */
#pragma once

#include "config/setting.h"

struct watched_file {
    const char *path;
    uint64_t read_stamp; /* of the version that was last read */
    uint64_t seen_stamp; /* at the last look */
    struct text error;   /* why that version is not in use; empty if it is */
};

/* One look at all the files. It has the reader for those that have changed. */
struct watch_pass {
    struct arena arena;
    struct problems problems;
    struct reader reader;
    struct node node;    /* stands for the setting, in calls that want one */
    const char *owner;   /* of the files in hand, such as "listener web" */
    const char *ciphers; /* the owner's, which may set a security level; NULL for the defaults */
    bool is_first;
    bool has_denied_file; /* watch_pass_is_denied has found one of the owner's */
    bool retries;         /* a file that has an error is read again, even if it has not changed */
    bool is_settling;     /* set if a file has changed since the last look */
    bool has_news;        /* set if what the stats show has changed */
};

/* What the stats show of a file, a folder or a glob. */
struct watched_status {
    const char *path;
    const char *error;                   /* empty for none */
    const struct credential *credential; /* the one in use, or NULL */
    const crl_stack *crls;               /* those in use, or NULL */
    enum {
        WATCHED_CERTIFICATE,
        WATCHED_CLIENT_CA,
        WATCHED_CLIENT_CRL
    } kind;
};

typedef void watched_visitor(const struct watched_status *status, void *context);

/* Whether to read the file, whose stamp is now `stamp`. A new version must be seen twice, so that
 * its writer has time to finish. */
bool watched_file_is_due(struct watched_file *file, uint64_t stamp, struct watch_pass *pass);

/* For the first look. Whether the daemon has given up the privileges that it read `path` with. That
 * is no fault until the file is seen to change, so it is only noted in the log. */
bool watch_pass_is_denied(struct watch_pass *pass, const char *path);

/* Reports to the pass's reader why `path` cannot be read, if that is so. */
bool watch_pass_can_read(struct watch_pass *pass, const char *path);

/* Moves the reader's first error to the pass's arena, and forgets its other problems. Returns NULL
 * if there was no error. */
const char *watch_pass_take_error(struct watch_pass *pass);

/* `error` is NULL if the file is sound. An error is logged once. */
void watched_file_set_error(struct watched_file *file, const char *error, struct watch_pass *pass);
