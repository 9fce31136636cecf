/* The repeated checking of one server. It runs on the prober's loop, and carries on undisturbed
 * through any reload that leaves its server and check alone. */
#pragma once

#include "io/timer.h"
#include "upstream/health/check_conn.h"

enum probe_step {
    PROBE_IDLE,
    PROBE_CONNECTING,
    PROBE_HANDSHAKING,
    PROBE_READING,
};

struct probe {
    struct record record;
    struct prober *prober;
    struct endpoint *endpoint; /* NULL unless running */
    const struct health_config *health;
    const struct backend_config *backend;
    enum proxy_version proxy_version;
    struct record *config_owner; /* what keeps those alive */
    uint64_t check_id;
    uint64_t listed_in;
    bool has_result;
    bool is_removed; /* it has left the file, but a client may be waiting for its first result */

    enum probe_step step;
    nanos due_at; /* of the next check; it keeps its place within the interval */
    struct timer timer;
    struct check_conn check;
    struct tls_session_cache tls_memory;
};

struct probe_task {
    struct probe *probe;
    const struct backend *backend;
    const struct pool_config *pool;
    struct record *config_owner;
    double phase; /* its place within the interval: over 0, and at most 1 */
};

/* Starts the probe after `delay`, or gives a running one its new settings. */
void probe_assign(const struct probe_task *task, struct prober *prober, nanos delay);
void probe_stop(struct probe *probe);
