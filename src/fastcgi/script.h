/* Decides which script a path runs. It goes by the path alone, since the scripts may be on another
 * machine. Any thread may call this. */
#pragma once

#include "config/fastcgi_config.h"

enum script_status {
    SCRIPT_NAMED,     /* the path names the script, or the folder whose index it is */
    SCRIPT_DEFAULT,   /* the path names none, so the pool's `script` runs */
    SCRIPT_NOT_FOUND, /* the path names none, or one that must not run */
    SCRIPT_AMBIGUOUS, /* the backend could take the path for another */
};

/* Both parts are decoded, and hold no control character and no dot segment. */
struct fastcgi_script {
    enum script_status status;
    struct slice name;      /* from the root, such as "/remote.php" */
    struct slice path_info; /* the rest of the path, such as "/dav/files"; may be empty */
};

/* `path` is as it would be sent to an HTTP backend. Check the arena for failure afterwards. */
struct fastcgi_script fastcgi_find_script(const struct fastcgi_config *config, struct slice path,
                                          struct arena *arena);
