/* Runs a sentinel check. It asks all the sentinels and the backend itself at once, and decides as
 * soon as the missing answers cannot change the verdict. Those answers are still read, until the
 * next check, so that no sentinel sees its connection cut. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "io/socket.h"
#include "upstream/health/prober.h"

struct vote {
    struct check_session session;
    bool is_cast;
    struct check_outcome outcome;
};

struct quorum {
    struct vote backend;
    struct vote sentinels[]; /* as many as are listed, which is a part of the check's id */
};

static void fail_for_lack_of_votes(struct probe *probe, unsigned in_favour)
{
    const struct health_config *health = probe->health;
    const struct vote *votes = probe->quorum->sentinels;
    size_t against = 0;
    while (!votes[against].is_cast || votes[against].outcome.passed)
        against++;
    struct text before = {0};
    text_printf(&before, "%u of %zu sentinels name it, and %u must; sentinel %zu: ", in_favour,
                health->sentinels.count, health->quorum, against + 1);
    struct check_outcome outcome = {.load = NAN};
    check_finish_quoting(&outcome, false, text_string(&before),
                         slice_of(votes[against].outcome.reason), "");
    text_free(&before);
    for (size_t i = 0; i < health->sentinels.count; i++)
        outcome.has_wrong_role |= votes[i].is_cast && votes[i].outcome.has_wrong_role;
    probe_finish(probe, &outcome, 0);
}

static void count_votes(struct probe *probe)
{
    const struct health_config *health = probe->health;
    const struct vote *backend = &probe->quorum->backend;
    unsigned in_favour = 0;
    unsigned missing = 0;
    for (size_t i = 0; i < health->sentinels.count; i++) {
        const struct vote *vote = &probe->quorum->sentinels[i];
        in_favour += vote->is_cast && vote->outcome.passed;
        missing += !vote->is_cast;
    }
    if (backend->is_cast && !backend->outcome.passed) {
        probe_finish(probe, &backend->outcome, 0);
    } else if (in_favour + missing < health->quorum) {
        fail_for_lack_of_votes(probe, in_favour);
    } else if (in_favour >= health->quorum && backend->is_cast) {
        struct check_outcome outcome = {.load = NAN};
        check_finish(&outcome, true, "a quorum of sentinels names it as the master");
        probe_finish(probe, &outcome, 0);
    }
}

static void cast_against(struct vote *vote, const char *reason)
{
    vote->outcome = (struct check_outcome){.load = NAN};
    check_finish(&vote->outcome, false, "%s", reason);
    check_session_close(&vote->session);
    vote->is_cast = true;
}

static void on_end(struct check_session *session, const struct check_outcome *outcome, int error)
{
    struct vote *vote = CONTAINER_OF(session, struct vote, session);
    vote->is_cast = true;
    vote->outcome = *outcome;
    if (!session->probe->is_checking)
        return;
    if (is_descriptor_or_memory_shortage(error))
        probe_finish(session->probe, outcome, error);
    else
        count_votes(session->probe);
}

/* Returns why a sentinel cannot vote, or NULL. */
static const char *find_objection(const struct health_config *health, size_t index)
{
    const struct address *address = &health->sentinels.items[index].address;
    if (address->any.sa_family == AF_UNSPEC)
        return "cannot resolve its name";
    for (size_t i = 0; i < index; i++) {
        if (address_equal(address, &health->sentinels.items[i].address))
            return "it has the address of an earlier one";
    }
    return NULL;
}

static void start(struct probe *probe)
{
    size_t count = probe->health->sentinels.count;
    if (!probe->quorum)
        probe->quorum = calloc(1, sizeof(struct quorum) + count * sizeof(struct vote));
    struct quorum *quorum = probe->quorum;
    if (!quorum) {
        probe_retry(probe);
        return;
    }
    quorum->backend.is_cast = false;
    for (size_t i = 0; i < count; i++) {
        const char *objection = find_objection(probe->health, i);
        quorum->sentinels[i].is_cast = false;
        if (objection)
            cast_against(&quorum->sentinels[i], objection);
    }
    check_session_start(&quorum->backend.session, probe, &redis_check, on_end);
    for (size_t i = 0; i < count; i++) {
        if (!quorum->sentinels[i].is_cast)
            check_session_ask_sentinel(&quorum->sentinels[i].session, probe, i, on_end);
    }
    if (probe->is_checking)
        count_votes(probe);
}

static void time_out_vote(struct vote *vote)
{
    if (!vote->is_cast)
        cast_against(vote, check_session_timeout_reason(&vote->session));
}

static void time_out(struct probe *probe)
{
    time_out_vote(&probe->quorum->backend);
    for (size_t i = 0; i < probe->health->sentinels.count; i++)
        time_out_vote(&probe->quorum->sentinels[i]);
    count_votes(probe);
}

static void stop(struct probe *probe)
{
    if (!probe->quorum)
        return;
    check_session_free(&probe->quorum->backend.session);
    for (size_t i = 0; i < probe->health->sentinels.count; i++)
        check_session_free(&probe->quorum->sentinels[i].session);
    free(probe->quorum);
    probe->quorum = NULL;
}

const struct probe_method quorum_method = {start, time_out, stop};
