/* Asks one sentinel for the master's address, and passes if that is the backend's. quorum.c asks
 * every sentinel in this way, and counts the votes. */
#include <stdio.h>

#include "upstream/health/probe.h"
#include "upstream/health/resp.h"

static void write_request(const struct health_config *health,
                          const struct backend_config *backend UNUSED, struct text *out)
{
    resp_add_auth(out, &health->sentinel_login);
    RESP_ADD_COMMAND(out, "SENTINEL", "get-master-addr-by-name", health->master_name);
}

static struct slice without_root(struct slice name)
{
    name.length -= name.length > 0 && name.data[name.length - 1] == '.';
    return name;
}

/* A sentinel gives an IP address, or a host name if it has announce-hostnames on. */
static bool is_host_of(const struct address_config *backend, struct slice host)
{
    struct ip named;
    struct ip own = ip_of(&backend->address);
    if (ip_parse(host, &named))
        return memcmp(&named, &own, sizeof own) == 0;
    return backend->host &&
           slice_equal_any_case(without_root(host), without_root(slice_of(backend->host)));
}

static bool evaluate(const struct health_config *health, struct slice response, bool is_final,
                     struct check_outcome *outcome)
{
    struct resp_reply reply = resp_take_after_auth(&response, &health->sentinel_login);
    if (reply.type == RESP_NULL)
        return check_finish(outcome, false, "it knows no such master; check health.master_name");
    if (reply.type != RESP_ARRAY)
        return resp_fail(reply, is_final, "sentinel_password", outcome);
    struct resp_reply host = resp_take(&response);
    struct resp_reply port = host.type == RESP_STRING ? resp_take(&response) : host;
    uint64_t number;
    if (port.type != RESP_STRING || !slice_to_number(port.text, &number) || number > UINT16_MAX)
        return resp_fail(port, is_final, "sentinel_password", outcome);

    const struct address_config *backend = &outcome->backend->address;
    char after[sizeof " port 65535"];
    snprintf(after, sizeof after, " port %hu", (unsigned short)number);
    bool is_named = number == address_port(&backend->address) && is_host_of(backend, host.text);
    outcome->has_wrong_role = !is_named;
    return check_finish_quoting(outcome, is_named, "it names ", host.text, after);
}

const struct check_kind sentinel_check = {
    .write_request = write_request, .evaluate = evaluate, .method = &quorum_method};
