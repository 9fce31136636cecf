/* Runs a check that is one connection to the backend, as most are. */
#include "upstream/health/prober.h"

/* How long a database's late check may go on, in place of new ones. MySQL bans a host after 100
 * unfinished logins in a row, and a server that was stalled would find that many in its backlog. */
#define LATE_CHECK_GRACE (10 * SECOND)

static void on_end(struct check_session *session, const struct check_outcome *outcome, int error)
{
    if (session->probe->is_checking)
        probe_finish(session->probe, outcome, error);
}

static void start(struct probe *probe)
{
    struct check_session *session = &probe->session;
    nanos now = loop_now(&probe->prober->loop);
    if (session->step != CHECK_IDLE && now - probe->connected_at < LATE_CHECK_GRACE) {
        probe_fail(probe, check_session_timeout_reason(session));
        return;
    }
    probe->connected_at = now;
    check_session_start(session, probe, check_kind_of(probe->health), on_end);
}

static void time_out(struct probe *probe)
{
    struct check_session *session = &probe->session;
    if (probe->health->type == HEALTH_EXCHANGE && session->check.input.length > 0) {
        check_session_conclude(session); /* reports what came instead of the expected bytes */
        return;
    }
    const char *reason = check_session_timeout_reason(session);
    if (!session->check.kind->needs_clean_end || session->step == CHECK_CONNECTING)
        check_session_close(session);
    probe_fail(probe, reason);
}

static void stop(struct probe *probe)
{
    check_session_free(&probe->session);
}

const struct probe_method conn_method = {start, time_out, stop};
