/* A browser reuses a TLS connection for any host that its certificate covers (RFC 9113, 9.1.1). If
 * the connection's server name leads somewhere else than the request's host would, this step
 * answers 421. The browser then opens a new connection for that host. */
#include "proxy/http/pipeline.h"

static const void *compile(struct pipeline_builder *builder)
{
    return builder->listener->tls.server ? NO_SETTINGS : NULL;
}

static bool names_host(const struct route *route, struct slice host)
{
    ARRAY_EACH (name, route->config->match.rule.hosts) {
        if (slice_equal(*name, host))
            return true;
    }
    return false;
}

/* A proxy in front may send one server name with every host. That is allowed as long as the host
 * has neither a certificate here nor a route that matches it by server name. */
static bool leads_elsewhere(const struct route *by_name, const struct route *by_host,
                            bool has_certificate)
{
    return by_host != by_name &&
           (has_certificate || !by_host || by_host->config->match.rule.server_names.count > 0);
}

/* The route that a TCP listener in front would give to a connection with this server name. */
static const struct route *route_connection(const struct frontend *passthrough,
                                            const struct session *session, struct slice name)
{
    struct request request = {
        .client = session->peers.client, .server_name = name, .host = name, .path = SLICE("")};
    return frontend_route(passthrough, &request);
}

struct rerouting {
    const struct frontend *frontend;
    struct slice server_name; /* of the connection */
    size_t own;               /* the index of the request's route, or the number of routes */
    bool keeps_own;           /* that route also accepts the host as a server name */
};

/* An earlier route that accepts the connection's server name has already failed to match for some
 * other reason, so it need not be tried again. */
static bool may_take_host(size_t index, void *context)
{
    const struct rerouting *rerouting = context;
    const struct rule *rule = &rerouting->frontend->routes[index].config->match.rule;
    return index < rerouting->own ? !rule_matches_server_name(rule, rerouting->server_name)
                                  : !rerouting->keeps_own;
}

/* The route of the same request on a connection made for its host, or NULL if the budget for
 * routing ran out. No regex is run twice, so both routings fit in the request's one budget. */
static const struct route *route_by_host(const struct route *own, struct request *request)
{
    const struct frontend *frontend = own->frontend;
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

static enum stage_result run(struct exchange *exchange, const void *config UNUSED,
                             void **state UNUSED)
{
    const struct route *route = exchange_route(exchange);
    const struct session *session = exchange_session(exchange);
    struct request *request = exchange_request(exchange);
    if (request->host.length == 0 || slice_equal(request->host, request->server_name))
        return STAGE_NEXT;

    bool has_certificate =
        tls_server_has_certificate(route->frontend->config->tls.server, request->host);
    bool is_misdirected = false;
    ARRAY_EACH (passthrough, route->frontend->passthroughs) {
        is_misdirected |= leads_elsewhere(
            route_connection(*passthrough, session, request->server_name),
            route_connection(*passthrough, session, request->host), has_certificate);
    }

    /* A route that names both a server name and this very host is meant for that pair. */
    if (route->config->match.rule.server_names.count == 0 || !names_host(route, request->host)) {
        is_misdirected |= leads_elsewhere(route, route_by_host(route, request), has_certificate);
        /* Otherwise a key by server name would count this request under another site. */
        if (has_certificate && !is_misdirected)
            request->server_name = request->host;
    }
    return is_misdirected ? exchange_end(exchange, REJECTED_MISDIRECTED) : STAGE_NEXT;
}

const struct stage_kind misdirected_step = {
    .name = "misdirected",
    .compile = compile,
    .run = run,
    .needs_route = true,
};
