/* The check of Redis: PING, and INFO for the role. A server that is still loading its data answers
 * INFO as usual, but refuses PING. A sentinel check uses this one for the backend itself. */
#include "upstream/health/resp.h"

static void write_request(const struct health_config *health,
                          const struct backend_config *backend UNUSED, struct text *out)
{
    resp_add_auth(out, &health->login);
    RESP_ADD_COMMAND(out, "PING");
    if (health->role != ROLE_ANY)
        RESP_ADD_COMMAND(out, "INFO", "replication");
    RESP_ADD_COMMAND(out, "QUIT");
}

static bool has_line(struct slice info, const char *line)
{
    while (info.length > 0) {
        if (slice_is(slice_trim(slice_split(&info, '\n')), line))
            return true;
    }
    return false;
}

static bool judge_role(enum database_role wanted, struct slice info, struct check_outcome *outcome)
{
    if (has_line(info, "role:master"))
        return check_finish_for_role(outcome, wanted, false, "it is a master");
    if (!has_line(info, "role:slave"))
        return check_finish(outcome, false, "it is neither a master nor a replica");
    if (wanted == ROLE_REPLICA && !has_line(info, "master_link_status:up"))
        return check_finish(outcome, false, "it is a replica, and its link to the master is down");
    return check_finish_for_role(outcome, wanted, true, "it is a replica");
}

static bool evaluate(const struct health_config *health, struct slice response, bool is_final,
                     struct check_outcome *outcome)
{
    struct resp_reply reply = resp_take_after_auth(&response, &health->login);
    /* Without the backend's password, a sentinel check goes by the sentinels' word alone. */
    if (health->type == HEALTH_SENTINEL && reply.type == RESP_ERROR &&
        slice_starts_with(reply.text, "NOAUTH"))
        return check_finish(outcome, true, "it accepts connections");
    if (reply.type != RESP_STATUS || !slice_is(reply.text, "PONG"))
        return resp_fail(reply, is_final, "password", outcome);
    if (health->role == ROLE_ANY)
        return check_finish(outcome, true, "it answered PING");
    reply = resp_take(&response);
    if (reply.type != RESP_STRING)
        return resp_fail(reply, is_final, "password", outcome);
    return judge_role(health->role, reply.text, outcome);
}

const struct check_kind redis_check = {.write_request = write_request, .evaluate = evaluate};
