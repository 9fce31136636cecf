/* Watches a listener's client_ca and client_crl. For one thread at a time, which may block. */
#pragma once

#include "io/tls/setup/watched_file.h"

struct trust_file {
    struct watched_file file;
    struct slice content; /* of the version in use */
    bool is_watched;      /* false if it is unset, or a pipe */
    bool is_new;          /* it has been read, and is not in use yet */
};

struct watched_trust {
    struct trust_file authorities;
    struct trust_file crls;
    struct client_trust trust;
    struct arena arena; /* holds the above, once a file has been renewed */
    bool has_expired;
};

/* `tls` must outlast the watcher. */
void watched_trust_init(struct watched_trust *watched, const struct listener_tls *tls);

/* Reads what has changed. Returns whether `trust` has changed. */
bool watched_trust_look(struct watched_trust *watched, struct watch_pass *pass);

/* Logs the files that are new. Call it once they are in use. */
void watched_trust_announce(struct watched_trust *watched, struct watch_pass *pass);

/* client_ca is visited only while it has an error. */
void watched_trust_visit(const struct watched_trust *watched, watched_visitor *visit,
                         void *context);

void watched_trust_finish(struct watched_trust *watched);
