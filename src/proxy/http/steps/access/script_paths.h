/* Finds the other paths under which a FastCGI pool serves what a request asks for, so that the
 * guards of their routes can be applied too. Any thread may call this. */
#pragma once

#include "proxy/frontend.h"

/* Each is as a client would send it to the route, and empty if there is none. */
struct script_paths {
    struct slice script; /* /shop/index.php, for /shop/index.php/admin */
    struct slice alias;  /* /shop/admin for that path, and /shop/index.php for /shop/ */
};

/* `path` is in normal form. A path that goes to the pool's `script` has no others, since a guard on
 * that script's own name is not meant for the whole site. Check the arena for failure afterwards.
 */
struct script_paths script_paths_of(const struct route *route, const struct fastcgi_config *fastcgi,
                                    struct slice path, struct arena *arena);
