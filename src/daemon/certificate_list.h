/* The certificates and revocation lists in use, as the stats show them. One thread at a time. */
#pragma once

#include "io/tls/setup/watch.h"
#include "observe/snapshot.h"

struct certificate_list {
    struct arena arena; /* `failed` if the list is incomplete */
    ARRAY_OF(struct certificate_snapshot) entries;
};

/* Copies what it needs. `files` is NULL if memory ran out. */
struct certificate_list certificate_list_of(const struct config *config,
                                            const struct tls_watch *files);

/* Adds what changes by itself: the time left, and the state of ACME. The snapshot borrows the
 * list's texts. */
void certificate_list_report(const struct certificate_list *list, struct snapshot *snapshot);
