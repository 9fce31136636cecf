#include "upstream/health/probe.h"

#include <errno.h>
#include <math.h>

#include "io/socket.h"
#include "upstream/health/check.h"
#include "upstream/health/prober.h"
#include "upstream/pool/health.h"

#define LONGEST_ANSWER ((size_t)256 << 10)
#define PAUSE_WHEN_SHORT (100 * MILLISECOND)

static nanos now_for(const struct probe *probe)
{
    return loop_now(&probe->prober->loop);
}

static void rest(struct probe *probe)
{
    nanos now = now_for(probe);
    nanos interval = probe->health->interval;
    if (probe->due_at <= now)
        probe->due_at += ((now - probe->due_at) / interval + 1) * interval;
    probe->step = PROBE_RESTING;
    text_free(&probe->answer);
    timer_start(&probe->timer, probe->due_at - now);
}

static void note_first_result(struct probe *probe)
{
    if (!probe->has_result && --probe->prober->undecided == 0)
        wakeup_send(probe->prober->on_all_decided);
    probe->has_result = true;
}

static void report(struct probe *probe, const struct finding *finding)
{
    struct check_result result = {probe->check_id, finding->passed, finding->reason, finding->load,
                                  finding->agent};
    if (health_note_check(probe->endpoint, probe->health, &result, now_for(probe)))
        wakeup_group_send(probe->prober->on_revoke);
    note_first_result(probe);
    rest(probe);
    if (probe->is_leaving)
        timer_start(&probe->timer, 0);
}

static void fail(struct probe *probe, const char *reason)
{
    struct finding finding = {.load = NAN};
    conclude(&finding, false, "%s", reason);
    conn_close(&probe->conn);
    report(probe, &finding);
}

static void fail_for_tls(struct probe *probe)
{
    struct finding finding = {.load = NAN};
    conclude(&finding, false, "TLS: %s", tls_failure(probe->conn.tls));
    conn_close(&probe->conn);
    report(probe, &finding);
}

/* A shortage here says nothing about the server. But a lack of ports can last, and a server that
 * stayed undecided would keep the daemon from becoming ready. */
static void fail_with(struct probe *probe, int error)
{
    if (!is_local_shortage(error) || (error == EADDRNOTAVAIL && !probe->has_result)) {
        fail(probe, socket_error_text(error));
        return;
    }
    conn_close(&probe->conn);
    text_free(&probe->answer);
    probe->step = PROBE_RESTING;
    timer_start(&probe->timer, PAUSE_WHEN_SHORT);
}

/* After the verdict, hear the server out: closing on unread bytes would reset it. */
static void discard_rest(struct probe *probe)
{
    struct conn *conn = &probe->conn;
    ssize_t length = conn_read(conn, conn->context->scratch, CONN_SCRATCH_SIZE);
    if (length == CONN_EOF || length == CONN_BROKEN || length == CONN_SCRATCH_SIZE)
        conn_close(conn);
    else if (conn->readable)
        conn_yield(conn);
}

static bool judge(struct probe *probe, bool is_all)
{
    struct finding finding = {&probe->dialogue, .load = NAN};
    bool is_decided = check_kind_of(probe->health)
                          ->judge(probe->health, text_slice(&probe->answer), is_all, &finding);
    conn_write(&probe->conn, text_slice(&probe->dialogue.to_send));
    text_free(&probe->dialogue.to_send);
    if (!is_decided)
        return false;
    if (is_all || probe->answer.length == 0 || check_kind_of(probe->health)->speaks_http2)
        conn_close(&probe->conn);
    else
        conn_yield(&probe->conn);
    report(probe, &finding);
    return true;
}

static void read_answer(struct probe *probe)
{
    struct conn *conn = &probe->conn;
    ssize_t length = CONN_BLOCKED;
    while (probe->answer.length < LONGEST_ANSWER && !probe->answer.failed &&
           (length = conn_read(conn, conn->context->scratch, CONN_SCRATCH_SIZE)) > 0)
        text_add(&probe->answer, (struct slice){conn->context->scratch, length});
    if (probe->answer.failed)
        fail_with(probe, ENOMEM);
    else if (probe->answer.length == 0 && tls_failure(conn->tls))
        fail_for_tls(probe);
    else if (!judge(probe, length == CONN_EOF || length > 0) && length == CONN_BROKEN)
        fail_with(probe, ECONNRESET);
}

static void send_request(struct probe *probe)
{
    struct text request = {0};
    check_kind_of(probe->health)->write_request(probe->health, probe->backend, &request);
    if (request.failed) {
        fail_with(probe, ENOMEM);
    } else {
        probe->step = PROBE_READING;
        probe->dialogue = (struct dialogue){0};
        conn_write(&probe->conn, text_slice(&request));
        read_answer(probe);
    }
    text_free(&request);
}

static void shake_hands(struct probe *probe)
{
    enum tls_progress progress = probe->conn.tls ? tls_handshake(&probe->conn) : TLS_DONE;
    if (progress == TLS_DONE)
        send_request(probe);
    else if (progress == TLS_FAILED)
        fail_for_tls(probe);
}

static void note_connected(struct probe *probe)
{
    /* A server may accept and reset at once; it is for the check to say whether that will do. */
    int error = socket_error(probe->conn.fd);
    if (error == ECONNRESET || error == EPIPE) {
        conn_fail(&probe->conn);
    } else if (error != 0) {
        fail_with(probe, error);
        return;
    }
    struct proxy_header header = proxy_header_format(probe->proxy_version, &(struct peers){0});
    conn_write_raw(&probe->conn, (struct slice){header.bytes, header.length});
    probe->step = PROBE_SHAKING_HANDS;
    shake_hands(probe);
}

static void on_ready(struct conn *conn)
{
    struct probe *probe = CONTAINER_OF(conn, struct probe, conn);
    if (probe->step == PROBE_RESTING)
        discard_rest(probe);
    else if (probe->step == PROBE_READING)
        read_answer(probe);
    else if (probe->step == PROBE_SHAKING_HANDS)
        shake_hands(probe);
    else if (conn->writable)
        note_connected(probe);
}

static bool add_tls(struct probe *probe)
{
    struct tls_target target = {.client = probe->health->tls.client,
                                .wants_http2 = check_kind_of(probe->health)->speaks_http2,
                                .session_cache = &probe->tls_memory};
    if (target.client)
        tls_attach(&probe->conn, backend_tls_connect(probe->backend, probe->endpoint, target));
    errno = ENOMEM;
    return !target.client || probe->conn.tls;
}

static void begin_check(struct probe *probe)
{
    struct address address = probe->endpoint->address;
    unsigned port = probe->backend->health_port ? probe->backend->health_port : probe->health->port;
    if (port != 0)
        address_set_port(&address, port);
    /* The timer may fire a little before the turn that this check uses up. */
    if (probe->has_result && probe->due_at < now_for(probe) + probe->health->interval / 2)
        probe->due_at += probe->health->interval;

    conn_close(&probe->conn);
    int fd = socket_connect(&address, CONNECT_DEFAULT);
    if (fd < 0 || !conn_open(&probe->conn, &probe->prober->conns, fd, on_ready) ||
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
    if (probe->is_leaving && probe->has_result)
        probe_stop(probe);
    else if (probe->step == PROBE_RESTING)
        begin_check(probe);
    else if (probe->health->type == HEALTH_EXCHANGE && probe->answer.length > 0)
        judge(probe, true); /* which says what came instead */
    else
        fail(probe, probe->step == PROBE_CONNECTING      ? "timed out connecting"
                    : probe->step == PROBE_SHAKING_HANDS ? "timed out in the TLS handshake"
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
    probe->is_leaving = false;
    record_hold(task->declaration);
    if (!is_new)
        record_release(probe->declaration);
    probe->declaration = task->declaration;
    if (is_new) {
        probe->has_result = task->backend->endpoint->verdict != VERDICT_CHECKING; /* inherited */
        probe->step = PROBE_RESTING;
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
    /* A longer interval still honours the check that was due, or the load would go stale. */
    nanos now = now_for(probe);
    nanos was_due_at = probe->due_at;
    probe->due_at = now + (nanos)(task->phase * (double)probe->health->interval);
    if (probe->step == PROBE_RESTING)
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
    conn_close(&probe->conn);
    text_free(&probe->answer);
    tls_session_cache_free(&probe->tls_memory);
    note_first_result(probe);
    record_release(&probe->endpoint->record);
    record_release(probe->declaration);
    probe->endpoint = NULL;
    record_release(&probe->record);
}
