/* Reads and changes the attributes of a Set-Cookie value (RFC 6265, 5.2). If memory runs out, the
 * arena is marked as failed. Any thread may call these. */
#pragma once

#include "base/arena.h"

struct slice set_cookie_name(struct slice cookie);

/* Whether the cookie has this attribute. If so, sets `value` to that of the last, which is the one
 * that counts. */
bool set_cookie_find(struct slice cookie, const char *attribute, struct slice *value);

struct slice set_cookie_remove(struct slice cookie, const char *attribute, struct arena *arena);

/* Gives the cookie the attribute, in place of any that it has. A flag has an empty value. */
struct slice set_cookie_put(struct slice cookie, const char *attribute, struct slice value,
                            struct arena *arena);

/* Browsers refuse a cookie whose name starts with __Host-, unless its path is /. */
bool set_cookie_needs_root_path(struct slice cookie);
