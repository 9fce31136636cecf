/* Splits and resolves http and https URLs. Any thread may call these. */
#pragma once

#include "base/text.h"

#define MAX_URL_LENGTH 8192

struct url {
    bool is_secure;
    struct slice authority; /* what Host says */
    struct slice host;      /* an IPv6 address keeps its brackets */
    unsigned port;
    struct slice target;
};

/* Replaces `out` with `reference` resolved against `base` (RFC 3986, 5.2), without its fragment and
 * spelt as a browser would ask for it.
 * `base` is a whole URL with no fragment, or empty. False for another scheme, for a user name, and
 * for anything malformed or too long. */
bool url_resolve(struct slice base, struct slice reference, struct text *out);

/* The same without what browsers add to the RFC: no character is escaped, dropped or read as
 * another, and any length will do. Other clients ask for a URL in this spelling. */
bool url_resolve_as_written(struct slice base, struct slice reference, struct text *out);

/* Whether `text` starts with http:// or https://, in any case. Checks nothing else, and sets all
 * but the host and the port. The target is all that follows the authority, and may be empty. */
bool url_split(struct slice text, struct url *url);

/* A Host without its port. */
struct slice http_host_name(struct slice host);

/* The parts of a result of url_resolve. */
struct url url_parts(struct slice resolved);

static inline unsigned url_default_port(bool is_secure)
{
    return is_secure ? 443 : 80;
}
