/* One kind of health check: what to send once connected, and how to judge the answer. A kind does
 * no I/O, so any thread may call it. To add one, define NAME_check in a file of its own and add a
 * row to HEALTH_TYPES. */
#pragma once

#include "http/channel.h"
#include "upstream/health/mysql_auth.h"
#include "upstream/health/scram.h"
#include "upstream/pool/health.h"

/* How far a check of several steps has come. */
struct check_progress {
    size_t step;
    size_t consumed;
    struct text to_send;
    bool wants_tls; /* start TLS once `to_send` is sent, and only then evaluate again */
    union {
        struct mysql_login mysql;
        struct scram scram;
    };
};

struct check_outcome {
    /* These three are given to an `evaluate` function. */
    struct check_progress *progress;
    const struct backend_config *backend;
    struct scram_key *scram_key; /* kept from one check of the backend to the next */

    struct agent_report agent;
    bool passed;
    bool has_wrong_role; /* the server, or a sentinel, has said so */
    double load;         /* NAN when unknown */
    char reason[220];
};

/* As much of an HTTP response as has arrived. */
struct check_response {
    struct http_head *head;     /* the final one, or NULL */
    struct http_head *trailers; /* NULL if there are none */
    struct text body;

    /* CHANNEL_BLOCKED while more may come, CHANNEL_PIECE once it is whole, or else the failure. */
    enum channel_status end;
    struct http_fault fault; /* set if the response is malformed */
    bool is_too_long;        /* the response was cut off at the most that a check reads */
    bool is_http2;
};

/* A kind has either the two functions for bare bytes or the two for HTTP. The evaluating function
 * is given all that has arrived so far. It returns false to wait for more, if more can come. */
struct check_kind {
    void (*write_request)(const struct health_config *health, const struct backend_config *backend,
                          struct text *out);
    bool (*evaluate)(const struct health_config *health, struct slice response, bool is_final,
                     struct check_outcome *outcome);

    /* Fills in the request, except for Host, User-Agent and the configured headers. */
    void (*make_request)(const struct health_config *health, struct piece *request,
                         struct arena *arena);
    bool (*evaluate_response)(const struct health_config *health,
                              const struct check_response *response, struct check_outcome *outcome);
    bool needs_http2; /* whatever the check's `protocol` says */

    /* The server logs a connection that is cut short, so the check is left to finish. */
    bool needs_clean_end;

    /* NULL for a check that is one connection to the backend. See probe.h. */
    const struct probe_method *method;
};

#define DECLARE_CHECK(identifier, name) extern const struct check_kind name##_check;
HEALTH_TYPES(DECLARE_CHECK)

#define NO_HTTP2_RESPONSE "it gave no whole answer in HTTP/2; check the pool's protocol and tls"

#define NO_WHOLE_ANSWER "closed without a whole answer"

const struct check_kind *check_kind_of(const struct health_config *health);

/* Sets the verdict and its reason. Returns true, for an `evaluate` function to return. */
PRINTF_LIKE(3)
bool check_finish(struct check_outcome *outcome, bool passed, const char *format, ...);

/* Like check_finish. The reason is `before`, then as much of a peer's text as fits, made printable,
 * and then `after`. */
bool check_finish_quoting(struct check_outcome *outcome, bool passed, const char *before,
                          struct slice text, const char *after);

/* Finishes with whether a database that is, or is not, a replica has the role that is asked for. */
bool check_finish_for_role(struct check_outcome *outcome, enum database_role wanted,
                           bool is_replica, const char *reason);
