/* Watches the certificates, keys, authorities and revocation lists of one configuration, and puts
 * a renewed file to use. The configuration's own file is not read again. Files are polled, since
 * inotify misses a swapped symbolic link and a write from another machine. For one thread at a
 * time, which may block. */
#pragma once

#include "io/tls/setup/watched_file.h"

struct tls_watch;

struct watch_result {
    nanos delay;   /* until the next look */
    bool has_news; /* tls_watch_visit has something new to show */
};

/* Reads no file. `config` must outlast the watch. Returns NULL if memory ran out. */
struct tls_watch *tls_watch_create(const struct config *config);

bool tls_watch_has_files(const struct tls_watch *watch);
struct watch_result tls_watch_look(struct tls_watch *watch);

/* Visits each certificate in use, each revocation list, and each file that has an error. A file
 * that several listeners share is visited for each. */
void tls_watch_visit(const struct tls_watch *watch, watched_visitor *visit, void *context);

/* Accepts NULL. */
void tls_watch_free(struct tls_watch *watch);
