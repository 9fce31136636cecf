#include "upstream/health/probe.h"

#include <errno.h>
#include <math.h>

#include "io/socket.h"
#include "upstream/health/prober.h"
#include "upstream/pool/health.h"

#define SHORTAGE_RETRY_DELAY (100 * MILLISECOND)

static nanos now_for(const struct probe *probe)
{
    return loop_now(&probe->prober->loop);
}

static void schedule_next(struct probe *probe)
{
    nanos now = now_for(probe);
    nanos interval = probe->health->interval;
    if (probe->due_at <= now)
        probe->due_at += ((now - probe->due_at) / interval + 1) * interval;
    probe->step = PROBE_IDLE;
    timer_start(&probe->timer, probe->due_at - now);
}

static void record_first_result(struct probe *probe)
{
    if (!probe->has_result && --probe->prober->undecided == 0)
        wakeup_send(probe->prober->on_all_decided);
    probe->has_result = true;
}

static void report(struct probe *probe, const struct check_outcome *outcome)
{
    struct check_result result = {probe->check_id, outcome->passed, outcome->reason, outcome->load,
                                  outcome->agent};
    if (health_record_check(probe->endpoint, probe->health, &result, now_for(probe)))
        wakeup_group_send(probe->prober->on_revoke);
    record_first_result(probe);
    schedule_next(probe);
    if (probe->is_removed)
        timer_start(&probe->timer, 0);
}

static void fail(struct probe *probe, const char *reason)
{
    struct check_outcome outcome = {.load = NAN};
    check_finish(&outcome, false, "%s", reason);
    check_conn_close(&probe->check);
    report(probe, &outcome);
}

static void fail_for_tls(struct probe *probe)
{
    struct check_outcome outcome = {.load = NAN};
    check_finish(&outcome, false, "TLS: %s", tls_failure(probe->check.conn->tls));
    check_conn_close(&probe->check);
    report(probe, &outcome);
}

/* A local shortage says nothing about the backend, so the check is retried. But a lack of ports can
 * last, so it fails a first check; otherwise the daemon might never become ready. */
static void fail_with(struct probe *probe, int error)
{
    if (!is_local_shortage(error) || (error == EADDRNOTAVAIL && !probe->has_result)) {
        fail(probe, socket_error_text(error));
        return;
    }
    check_conn_close(&probe->check);
    probe->step = PROBE_IDLE;
    timer_start(&probe->timer, SHORTAGE_RETRY_DELAY);
}

static void read_response(struct probe *probe, bool is_final)
{
    struct check_outcome outcome = {.load = NAN};
    int error = check_conn_read(&probe->check, probe->health, is_final, &outcome);
    if (error == 0) {
        (is_final ? check_conn_close : check_conn_drain)(&probe->check);
        report(probe, &outcome);
    } else if (error == EPROTO) {
        fail_for_tls(probe);
    } else if (error != EINPROGRESS) {
        fail_with(probe, error);
    }
}

static void send_request(struct probe *probe)
{
    probe->step = PROBE_READING;
    if (!check_conn_send(&probe->check, probe->health, probe->backend))
        fail_with(probe, ENOMEM);
    /* An HTTP/2 request is sent only at the end of the loop's turn. */
    else if (!probe->check.is_http2)
        read_response(probe, false);
}

static void advance_handshake(struct probe *probe)
{
    struct conn *conn = probe->check.conn;
    enum tls_progress progress = conn->tls ? tls_handshake(conn) : TLS_DONE;
    if (progress == TLS_DONE)
        send_request(probe);
    else if (progress == TLS_FAILED)
        fail_for_tls(probe);
}

static void handle_connected(struct probe *probe)
{
    /* A backend may accept and reset at once. The kind of check decides whether that passes. */
    int error = socket_error(probe->check.conn->fd);
    if (error == ECONNRESET || error == EPIPE) {
        conn_fail(probe->check.conn);
    } else if (error != 0) {
        fail_with(probe, error);
        return;
    }
    struct proxy_header header = proxy_header_format(probe->proxy_version, &(struct peers){0});
    conn_write_raw(probe->check.conn, (struct slice){header.bytes, header.length});
    probe->step = PROBE_HANDSHAKING;
    advance_handshake(probe);
}

static void on_ready(void *check)
{
    struct probe *probe = CONTAINER_OF(check, struct probe, check);
    if (probe->step == PROBE_IDLE)
        check_conn_drain(check);
    else if (probe->step == PROBE_READING)
        read_response(probe, false);
    else if (probe->step == PROBE_HANDSHAKING)
        advance_handshake(probe);
    else if (probe->check.conn->writable)
        handle_connected(probe);
}

static bool add_tls(struct probe *probe)
{
    struct tls_target target = {.client = probe->health->tls.client,
                                .wants_http2 = probe->check.is_http2,
                                .session_cache = &probe->tls_sessions};
    if (target.client)
        tls_attach(probe->check.conn, backend_tls_connect(probe->backend, probe->endpoint, target));
    errno = ENOMEM;
    return !target.client || probe->check.conn->tls;
}

static void begin_check(struct probe *probe)
{
    struct address address = probe->endpoint->address;
    unsigned port = probe->backend->health_port ? probe->backend->health_port : probe->health->port;
    if (port != 0)
        address_set_port(&address, port);
    /* The timer may fire a little before `due_at`, so move `due_at` past this check. */
    if (probe->has_result && probe->due_at < now_for(probe) + probe->health->interval / 2)
        probe->due_at += probe->health->interval;

    check_conn_close(&probe->check);
    int fd = socket_connect(&address, CONNECT_DEFAULT);
    if (fd < 0 ||
        !check_conn_open(&probe->check, &probe->prober->checks, fd, probe->health, on_ready) ||
        !add_tls(probe)) {
        fail_with(probe, errno);
        return;
    }
    probe->step = PROBE_CONNECTING;
    timer_start(&probe->timer, probe->health->timeout);
}

static void on_timer(struct timer *timer)
{
    struct probe *probe = CONTAINER_OF(timer, struct probe, timer);
    if (probe->is_removed && probe->has_result)
        probe_stop(probe);
    else if (probe->step == PROBE_IDLE)
        begin_check(probe);
    else if (probe->health->type == HEALTH_EXCHANGE && probe->check.input.length > 0)
        read_response(probe, true); /* reports what came instead of the expected bytes */
    else
        fail(probe, probe->step == PROBE_CONNECTING    ? "timed out connecting"
                    : probe->step == PROBE_HANDSHAKING ? "timed out in the TLS handshake"
                                                       : "timed out waiting for the answer");
}

void probe_assign(const struct probe_task *task, struct prober *prober, nanos delay)
{
    struct probe *probe = task->probe;
    bool is_new = probe->endpoint == NULL;
    bool is_rescheduled = is_new || probe->health->interval != task->pool->health.interval;
    probe->health = &task->pool->health;
    probe->proxy_version = health_proxy_version(task->pool);
    probe->backend = task->backend->config;
    probe->is_removed = false;
    record_hold(task->config_owner);
    if (!is_new)
        record_release(probe->config_owner);
    probe->config_owner = task->config_owner;
    if (is_new) {
        /* An endpoint can have a verdict before its first probe, if an upgrade passed one on. */
        probe->has_result = task->backend->endpoint->verdict != VERDICT_CHECKING;
        probe->step = PROBE_IDLE;
        probe->prober = prober;
        probe->endpoint = task->backend->endpoint;
        probe->check_id = health_check_id(task->pool, probe->backend);
        record_hold(&probe->endpoint->record);
        record_hold(&probe->record);
        prober->undecided += !probe->has_result;
        timer_init(&probe->timer, &prober->loop, on_timer);
    }
    if (!is_rescheduled)
        return;
    /* If the interval has grown, the check that was due still runs, or the load would go stale. */
    nanos now = now_for(probe);
    nanos was_due_at = probe->due_at;
    probe->due_at = now + (nanos)(task->phase * (double)probe->health->interval);
    if (probe->step == PROBE_IDLE)
        timer_start(&probe->timer,
                    !probe->has_result
                        ? delay
                        : (is_new ? probe->due_at : MIN(was_due_at, probe->due_at)) - now);
}

void probe_stop(struct probe *probe)
{
    if (!probe->endpoint)
        return;
    timer_stop(&probe->timer);
    check_conn_close(&probe->check);
    tls_session_cache_free(&probe->tls_sessions);
    record_first_result(probe);
    record_release(&probe->endpoint->record);
    record_release(probe->config_owner);
    probe->endpoint = NULL;
    record_release(&probe->record);
}
