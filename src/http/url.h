/* Splits and resolves http and https URLs. Any thread may call these. */
#pragma once

#include "base/text.h"

#define MAX_URL_LENGTH 8192

struct url {
    bool is_secure;
    struct slice authority; /* the host and port, as in a Host field */
    struct slice host;      /* an IPv6 address keeps its brackets */
    unsigned port;
    struct slice target;
};

/* Replaces `out` with `reference` resolved against `base` (RFC 3986, 5.2), without its fragment and
 * spelt as a browser would request it. `base` is a whole URL with no fragment, or empty. Returns
 * false for another scheme, for a user name, and for anything malformed or too long. */
bool url_resolve(struct slice base, struct slice reference, struct text *out);

/* Like url_resolve, but without what browsers add to the RFC: no character is escaped, dropped or
 * replaced, and there is no length limit. Clients other than browsers request this spelling. */
bool url_resolve_as_written(struct slice base, struct slice reference, struct text *out);

/* Whether `text` starts with http:// or https://, in any case. Checks nothing else, and sets all
 * but the host and the port. The target is all that follows the authority, and may be empty. */
bool url_split(struct slice text, struct url *url);

/* Returns a Host value without its port. */
struct slice http_host_name(struct slice host);

/* Splits a URL that url_resolve has produced. */
struct url url_parts(struct slice resolved);

static inline unsigned url_default_port(bool is_secure)
{
    return is_secure ? 443 : 80;
}
