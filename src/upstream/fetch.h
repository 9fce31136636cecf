/* A fetch gets one URL answered for the daemon itself, such as a JWKS or a step of ACME. It is an
 * upstream request to a URL pool (config/url_config.h), and runs on a worker. It follows no
 * redirect.
 *
 * Any thread with a loop may own a fetch. Only that thread may call these for it, and it must
 * release the fetch before the workers or its own loop stop. */
#pragma once

#include "http/head.h"
#include "io/loop.h"

struct upstream_context;

/* The fetch copies all of this. */
struct fetch_request {
    const char *pool; /* the `pool` of a struct url_config */
    const char *url;  /* must have the scheme, host and port of that URL in the newest generation */
    const char *method;              /* NULL for GET */
    const struct http_field *fields; /* Host, User-Agent and Content-Length are added */
    size_t field_count;
    struct slice body;
    size_t max_body; /* a longer response is an error */
    nanos timeout;   /* for all of it, from the first lookup of the name to the last byte */
};

struct fetch_response {
    /* Why there is no whole response, such as "connection refused", or NULL if there is one. The
     * text is printable, and does not hold the URL. */
    const char *error;
    struct http_head head; /* with any status; empty after an error */
    struct slice body;     /* a NUL follows it */
    bool is_draining;      /* the daemon is on its way out, which may be why the fetch failed */
};

/* The response lasts until the fetch is released, which this function may do. */
typedef void fetch_callback(void *owner, const struct fetch_response *response);

/* Runs the request on `worker`, which may be any worker's context. Calls `on_done` once, from a
 * later turn of `loop`, which is the caller's. A fetch still works while the daemon drains, if its
 * server's name has been resolved by then. Returns NULL when memory runs out. */
struct fetch *fetch_start(struct upstream_context *worker, const struct fetch_request *request,
                          struct loop *loop, fetch_callback *on_done, void *owner);

/* Frees the fetch. If it is still under way, cancels it, and `on_done` is not called. Accepts NULL.
 */
void fetch_release(struct fetch *fetch);
