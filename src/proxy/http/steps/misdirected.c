/* A browser reuses a TLS connection for any host that its certificate covers (RFC 9113, 9.1.1). If
 * the connection's server name then leads somewhere else than the host would, the answer is 421, on
 * which the browser opens a connection for that host. */
#include "proxy/http/exchange/state.h"

static bool names_host(const struct route *route, struct slice host)
{
    ARRAY_EACH (name, route->config->match.rule.hosts) {
        if (slice_equal(*name, host))
            return true;
    }
    return false;
}

/* A proxy in front may send one server name with every host. That is no fault as long as the host
 * has neither a certificate nor a route by server name here. */
static bool leads_elsewhere(const struct route *by_name, const struct route *by_host,
                            bool has_certificate)
{
    return by_host != by_name &&
           (has_certificate || !by_host || by_host->config->match.rule.server_names.count > 0);
}

static const struct route *route_connection(const struct frontend *passthrough,
                                            const struct exchange *exchange, struct slice name)
{
    struct request request = {.client = exchange_session(exchange)->peers.client,
                              .server_name = name,
                              .host = name,
                              .path = SLICE("")};
    return frontend_route(passthrough, &request);
}

struct rerouting {
    const struct frontend *frontend;
    struct slice server_name; /* of the connection */
    size_t own;               /* the index of the request's route, or the number of routes */
    bool keeps_own;           /* that route also takes the host as a server name */
};

/* An earlier route that took the server name has already missed for another reason. */
static bool may_take_host(size_t index, void *context)
{
    const struct rerouting *rerouting = context;
    const struct rule *rule = &rerouting->frontend->routes[index].config->match.rule;
    return index < rerouting->own ? !rule_matches_server_name(rule, rerouting->server_name)
                                  : !rerouting->keeps_own;
}

/* The route of the same request on a connection made for its host, or NULL if the work ran out.
 * No regex is run twice, so both routings fit in the request's one budget of work. */
static const struct route *route_by_host(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    const struct frontend *frontend = exchange->frontend;
    const struct route *own = exchange->route;
    if (!frontend->config->router)
        return own;
    struct rerouting rerouting = {
        frontend,
        request->server_name,
        own == &frontend->default_route ? frontend->config->routes.count
                                        : (size_t)(own - frontend->routes),
        rule_matches_server_name(&own->config->match.rule, request->host),
    };
    request->server_name = request->host;
    struct route_match match = router_match_reading(
        frontend->config->router, request,
        &(struct route_filter){.accepts = may_take_host, .context = &rerouting});
    request->server_name = rerouting.server_name;
    return match.index == ROUTE_NONE && rerouting.keeps_own ? own
                                                            : frontend_route_of(frontend, match);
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
    const struct route *route = exchange->route;
    if (route->config->match.rule.server_names.count == 0 || !names_host(route, request->host)) {
        is_misdirected |= leads_elsewhere(route, route_by_host(exchange), has_certificate);
        if (has_certificate && !is_misdirected)
            request->server_name = request->host; /* for keys, which would be another site's */
    }
    if (is_misdirected)
        exchange_end(exchange, REJECTED_MISDIRECTED);
}
