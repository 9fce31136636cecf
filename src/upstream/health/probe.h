/* A probe runs the health check of one endpoint at each interval. It belongs to the prober's loop,
 * and carries on through any reload that changes neither the endpoint nor the check. */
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
    struct record *config_owner; /* keeps `health` and `backend` alive */
    uint64_t check_id;
    uint64_t listed_in;
    bool has_result;
    bool is_removed; /* removed by a reload, but a client may be waiting for its first result */

    enum probe_step step;
    nanos due_at; /* when the next check starts; its phase within the interval is kept */
    struct timer timer;
    struct check_conn check;
    struct tls_session_cache tls_sessions;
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
