/* The paths of the stats socket when admin.socket is not set. The daemon listens on the first that
 * it can use, and a command connects to the first that answers. Any thread may call this. */
#pragma once

#include "base/address.h"

#define MAX_DEFAULT_FOLDERS 3

struct default_paths {
    struct {
        struct address shared;
        struct address own; /* named after the configuration file, so -c finds the right daemon */
    } items[MAX_DEFAULT_FOLDERS];
    size_t count;
};

/* Lists only folders that nobody else could have put a socket in. `config_path` may be NULL. With
 * `to_serve`, the first usable folder is created if it is missing. */
struct default_paths default_paths_find(const char *config_path, bool to_serve);

uint32_t fingerprint_of_file(const char *path);
