/* Watches one item of a listener's `certificates`, or a pool's own certificate: a file with its
 * key, or a folder or a glob. For one thread at a time, which may block. */
#pragma once

#include "base/list.h"
#include "io/tls/setup/watched_file.h"

struct watched_certificate {
    struct watched_file file; /* its stamps cover the key's file too */
    struct list link;
    struct credential credential; /* the last sound one; `leaf` is NULL if there was none */
    char *key_path;               /* NULL if the key is in the same file, or has not been found */
    uint64_t key_stamp;
    unsigned looks_missing; /* from its folder, in a row */
    bool is_pipe;           /* its file or its key can be read only once */
    bool is_valid;          /* by its dates */
    bool is_replaced;       /* others serve all of its names */
    bool is_new;            /* it has been read, and is not in use yet */
    char path[];
};

struct watched_item {
    const struct certificate_config *written;
    struct watched_file search;  /* has the error of a folder or glob itself */
    uint64_t first_search_error; /* a hash of the one at the first look, or 0 */
    struct list certificates;    /* in the order in which they were listed */
    struct table by_path;
};

void watched_item_init(struct watched_item *item, const struct certificate_config *written);

/* Adds a certificate as the configuration loaded it. Returns false if memory ran out. */
bool watched_item_add(struct watched_item *item, const struct certificate_config *loaded);

/* Reads what has changed. Returns whether the certificates to present have changed. */
bool watched_item_look(struct watched_item *item, struct watch_pass *pass);

/* Logs the certificates that are new. Call it once they are in use. */
void watched_item_announce(struct watched_item *item, struct watch_pass *pass);

void watched_item_visit(const struct watched_item *item, watched_visitor *visit, void *context);
void watched_item_finish(struct watched_item *item);

#define WATCHED_CERTIFICATE_AT(node) CONTAINER_OF(node, struct watched_certificate, link)
