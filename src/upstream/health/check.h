/* One kind of health check: what to send once connected, and what to make of the answer. It sees
 * only bytes. */
#pragma once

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

struct check_kind {
    void (*write_request)(const struct health_config *health, const struct backend_config *backend,
                          struct text *out);

    /* Given all that has arrived so far. Returns false to wait for more, but never once `is_all`.
     */
    bool (*evaluate)(const struct health_config *health, struct slice response, bool is_final,
                     struct check_outcome *outcome);
    bool speaks_http2;
};

#define DECLARE_CHECK(identifier, name) extern const struct check_kind name##_check;
HEALTH_TYPES(DECLARE_CHECK)

/* An HTTP check too, chosen by its `protocol`. */
extern const struct check_kind http2_check;

#define NO_HTTP2_RESPONSE "it gave no whole answer in HTTP/2; check the pool's protocol and tls"

/* The rest of an HTTP/1 head, after its first line. */
void check_write_fields(const struct health_config *health, const struct backend_config *backend,
                        struct text *out);

const struct check_kind *check_kind_of(const struct health_config *health);

/* Returns true, for a judge to return. */
PRINTF_LIKE(3)
bool check_finish(struct check_outcome *outcome, bool passed, const char *format, ...);
