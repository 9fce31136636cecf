/* Reads the URL and the flags of `explain`, which mean what curl's do. Only the main thread may
 * call this. */
#pragma once

#include "cli/command.h"
#include "cli/explain/report.h"

struct typed_url {
    enum {
        SCHEME_NONE,
        SCHEME_HTTP,
        SCHEME_HTTPS,
        SCHEME_TCP,
        SCHEME_TLS,
    } scheme;
    struct slice host; /* an IPv6 address has no brackets */
    bool has_port;
    unsigned port; /* the scheme's own if none is typed; 0 if it has none */
};

static inline bool url_wants_tls(const struct typed_url *url)
{
    return url->scheme == SCHEME_HTTPS || url->scheme == SCHEME_TLS;
}

/* Fills the method, target, host and headers of the report's request. Returns EXIT_DONE, or prints
 * what is wrong and returns the status to exit with. */
enum exit_status explain_read_request(const struct invocation *invocation, struct report *report,
                                      struct typed_url *url);
