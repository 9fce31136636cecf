/* Where the stats socket is when the file does not say. The daemon takes the first place that it
 * can, and a command asks the first that answers. */
#pragma once

#include "base/address.h"

#define MAX_DEFAULT_FOLDERS 3

struct default_paths {
    struct {
        struct address shared;
        struct address own; /* named after one file, so that -c reaches no other file's daemon */
    } items[MAX_DEFAULT_FOLDERS];
    size_t count;
};

/* Lists only folders that nobody else could have put a socket in. `config_path` may be NULL. With
 * `to_serve`, the first usable folder is created if it is missing. */
struct default_paths default_paths_find(const char *config_path, bool to_serve);

uint32_t fingerprint_of_file(const char *path);
