/* A probe runs the health check of one endpoint at each interval. It belongs to the prober's loop,
 * and carries on through any reload that changes neither the endpoint nor the check. */
#pragma once

#include "io/timer.h"
#include "upstream/health/check_session.h"

/* How a probe carries out one check. `start` and `time_out` lead to one call of probe_finish,
 * probe_fail or probe_retry; `time_out` makes that call before it returns. */
struct probe_method {
    void (*start)(struct probe *probe);
    void (*time_out)(struct probe *probe);
    void (*stop)(struct probe *probe); /* cuts any check short, and frees what the method holds */
};

extern const struct probe_method conn_method, quorum_method;

struct probe {
    struct record record;
    struct prober *prober;
    struct endpoint *endpoint; /* NULL unless running */
    const struct health_config *health;
    const struct backend_config *backend;
    const char *pool_name;
    enum proxy_version proxy_version;
    struct record *config_owner; /* keeps `health`, `backend` and `pool_name` alive */
    uint64_t check_id;
    uint64_t listed_in;
    bool has_result;
    bool is_removed; /* by a reload; see probe_remove */

    bool is_checking;
    nanos due_at; /* when the next check starts; its phase within the interval is kept */
    struct timer timer;

    /* The rest belongs to the methods. */
    struct check_session session;
    nanos connected_at;
    struct scram_key scram_key;
    struct quorum *quorum;
    struct command_run *run;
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

/* Stops the probe as soon as it can. A client may be waiting for its first result, and a database's
 * check is left to finish. */
void probe_remove(struct probe *probe);

/* The rest is for methods. */

/* The endpoint's address, with the port that is checked. */
struct address probe_address(const struct probe *probe);

/* Records the outcome, unless `error` shows that this machine is at fault and not the backend. */
void probe_finish(struct probe *probe, const struct check_outcome *outcome, int error);
void probe_fail(struct probe *probe, const char *reason);

/* Ends a check with no verdict, and starts it again shortly. */
void probe_retry(struct probe *probe);

/* Waits briefly for the programs of stopped command checks to die, and frees the list. */
void command_runs_finish(struct list *runs);
