/* A browser reuses a TLS connection for any host that its certificate covers (RFC 9113, 9.1.1). If
 * the connection's server name then leads somewhere else than the host would, the answer is 421, on
 * which the browser opens a connection for that host. */
#include "exchange/steps.h"

static bool names_host(const struct plan *plan, struct slice host)
{
    ARRAY_EACH (name, plan->route->match.rule.hosts) {
        if (slice_equal(*name, host))
            return true;
    }
    return false;
}

/* A proxy in front may send one server name with every host. That is no fault as long as the host
 * has neither a certificate nor a route by server name here. */
static bool leads_elsewhere(const struct plan *by_name, const struct plan *by_host,
                            bool has_certificate)
{
    return by_host != by_name &&
           (has_certificate || !by_host || by_host->route->match.rule.server_names.count > 0);
}

static const struct plan *route_connection(const struct frontend *passthrough,
                                           const struct exchange *exchange, struct slice name)
{
    struct request request = {.client = exchange_session(exchange)->peers.client,
                              .server_name = name,
                              .host = name,
                              .path = SLICE("")};
    return frontend_route(passthrough, &request);
}

void refuse_if_misdirected(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    const struct frontend *frontend = exchange->frontend;
    const struct tls_server *tls = frontend->config->tls.server;
    if (!tls || request->host.length == 0 || slice_equal(request->host, request->server_name))
        return;
    bool has_certificate = tls_server_has_certificate(tls, request->host);
    bool is_misdirected = false;
    ARRAY_EACH (passthrough, frontend->passthroughs) {
        is_misdirected |= leads_elsewhere(
            route_connection(*passthrough, exchange, request->server_name),
            route_connection(*passthrough, exchange, request->host), has_certificate);
    }
    /* A route that names both the server name and this very host is meant for the pair. */
    const struct plan *plan = exchange->plan;
    if (plan->route->match.rule.server_names.count == 0 || !names_host(plan, request->host)) {
        struct request by_host = *request;
        by_host.server_name = request->host;
        is_misdirected |=
            leads_elsewhere(plan, frontend_route(frontend, &by_host), has_certificate);
        if (has_certificate && !is_misdirected)
            request->server_name = request->host; /* for keys, which would be another site's */
    }
    if (is_misdirected)
        exchange_end(exchange, REJECTED_MISDIRECTED);
}
