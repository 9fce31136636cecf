/* One kind of health check: what to send once connected, and how to judge the answer. A kind does
 * no I/O, so any thread may call it. To add one, define NAME_check in a file of its own and add a
 * row to HEALTH_TYPES. */
#pragma once

#include "http/channel.h"
#include "upstream/pool/health.h"

/* How far a check of several steps has come. */
struct check_progress {
    size_t step;
    size_t consumed;
    struct text to_send;
};

struct check_outcome {
    struct check_progress *progress;
    struct agent_report agent;
    bool passed;
    double load; /* NAN when unknown */
    char reason[140];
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
};

#define DECLARE_CHECK(identifier, name) extern const struct check_kind name##_check;
HEALTH_TYPES(DECLARE_CHECK)

#define NO_HTTP2_RESPONSE "it gave no whole answer in HTTP/2; check the pool's protocol and tls"

const struct check_kind *check_kind_of(const struct health_config *health);

/* Sets the verdict and its reason. Returns true, for an `evaluate` function to return. */
PRINTF_LIKE(3)
bool check_finish(struct check_outcome *outcome, bool passed, const char *format, ...);
