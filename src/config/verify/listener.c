/* Checks one listener and its routes, and builds the listener's router. */
#include "config/schema/schema.h"
#include "config/verify/impossible.h"
#include "config/verify/sites.h"
#include "config/verify/verify.h"
#include "route/path.h"
#include "route/shadow.h"

#define HTTP_IDLE_TIMEOUT (60 * SECOND)
#define MAX_HOST_PATH_PAIRS 10000

static void refuse_http_settings(struct reader *reader, const struct section_schema *schema,
                                 const struct section *section)
{
    ARRAY_EACH (setting, *schema) {
        if (!is_key_set(section, setting->name))
            continue;
        if (setting->needs_http)
            report_error(reader->problems, position_of(section, setting->name),
                         "%s is for HTTP, and this listener relays TCP; add 'mode: http'",
                         setting->name);
        else if (setting->section && setting->shape == SHAPE_ONE)
            refuse_http_settings(reader, setting->section,
                                 (const struct section *)((const char *)section + setting->offset));
    }
}

static void verify_action(struct reader *reader, const struct listener_config *listener,
                          const struct route_config *route)
{
    static const char *const actions[] = {"pool", "split", "redirect", "respond"};
    const char *first = NULL;
    for (size_t i = 0; i < LENGTH_OF(actions); i++) {
        if (!is_key_set(&route->section, actions[i]))
            continue;
        if (first)
            report_error(reader->problems, position_of(&route->section, actions[i]),
                         "a route does one thing, and this has both %s and %s; remove one", first,
                         actions[i]);
        first = actions[i];
    }
    bool has_pool =
        route->pool.name || route->split.count > 0 || is_key_set(&listener->section, "pool");
    if (!has_pool && !route_has_local_action(route) && !route_is_outer(route) &&
        !reader->problems->has_error)
        report_error(
            reader->problems, route->section.node->position,
            "this route does nothing; add pool, split, redirect or respond, or links or files");
}

static void verify_split(struct reader *reader, const struct route_config *route)
{
    unsigned total = 0;
    ARRAY_EACH (entry, route->split)
        total += entry->weight;
    if (route->split.count > MAX_SPLIT_POOLS)
        report_error(reader->problems, position_of(&route->section, "split"),
                     "a split has at most %d pools; use fewer", MAX_SPLIT_POOLS);
    else if (is_key_set(&route->section, "split") && total == 0 && !reader->problems->has_error)
        report_error(reader->problems, position_of(&route->section, "split"),
                     "no pool of this split has any weight; give one a weight of 1 or more");
    else if (is_key_set(&route->section, "split_key") && !is_key_set(&route->section, "split"))
        report_error(reader->problems, position_of(&route->section, "split_key"),
                     "split_key needs a split; add one, or use the pool's hash_key");
}

static void verify_redirect(struct reader *reader, const struct route_config *route)
{
    const struct redirect_config *redirect = &route->redirect;
    bool has_url =
        is_key_set(&redirect->section, "url") || redirect->section.node->kind == NODE_TEXT;
    bool has_parts =
        is_key_set(&redirect->section, "scheme") || is_key_set(&redirect->section, "host") ||
        is_key_set(&redirect->section, "pool") || route->replace_prefix.section.is_present ||
        is_key_set(&route->section, "rewrite");
    if (has_url == has_parts)
        report_error(
            reader->problems, redirect->section.node->position,
            "a redirect has either a url, or the parts that change (scheme, host, pool or the "
            "route's replace_prefix or rewrite); give one or the other");
    if (is_key_set(&redirect->section, "host") && is_key_set(&redirect->section, "pool"))
        report_error(reader->problems, position_of(&redirect->section, "host"),
                     "the pool gives the host; remove one of them");
    verify_redirect_status(reader, &redirect->section, redirect->status);
}

/* Browsers refuse SameSite=None on a cookie that is not Secure. */
static void verify_cookies(struct reader *reader, struct cookie_edits *cookies)
{
    cookies->path.from = path_normalise(cookies->path.from, reader->arena);
    if (cookies->same_site != SAME_SITE_NONE)
        return;
    if (cookies->secure == COOKIE_FLAG_REMOVE)
        refuse_if_set(
            reader, &cookies->section, "secure",
            "cannot be false with 'same_site: none', which browsers would refuse; remove it");
    cookies->secure = COOKIE_FLAG_ADD;
}

static void verify_http_options(struct reader *reader, struct http_options *http)
{
    verify_cookies(reader, &http->cookies);
    const struct header_edits *edits = &http->request_headers;
    bool breaks_host = false;
    ARRAY_EACH (name, edits->remove)
        breaks_host |= slice_is_any_case(*name, "host");
    ARRAY_EACH (field, edits->add)
        breaks_host |= field->kind == FIELD_HOST;
    if (breaks_host)
        report_error(reader->problems, edits->section.node->position,
                     "a request has exactly one Host; to change it, use 'set'");
}

static void verify_new_path(struct reader *reader, const struct route_config *route)
{
    if (route->respond.section.is_present)
        refuse_if_set(reader, &route->section, "rewrite",
                      "has no effect on a route that responds itself; remove it");
    else if (route->replace_prefix.section.is_present)
        refuse_if_set(reader, &route->section, "rewrite",
                      "and replace_prefix both change the path; remove one");
    if (route->replace_prefix.responses &&
        (route->redirect.section.is_present || route->respond.section.is_present))
        refuse_if_set(reader, &route->replace_prefix.section, "responses",
                      "is for a backend's responses, and this route answers itself; remove it");
}

static void verify_route(struct reader *reader, const struct listener_config *listener,
                         struct route_config *route)
{
    const struct rule *rule = &route->match.rule;
    struct prefix_config *prefix = &route->replace_prefix;
    prefix->from = path_normalise(prefix->from, reader->arena);
    verify_access(reader, &route->section, &route->access);
    verify_action(reader, listener, route);
    verify_split(reader, route);
    verify_new_path(reader, route);
    verify_http_options(reader, &route->http);
    if (route->redirect.section.is_present)
        verify_redirect(reader, route);
    if (route->mirror.section.is_present &&
        (route->redirect.section.is_present || route->respond.section.is_present))
        report_error(reader->problems, position_of(&route->section, "mirror"),
                     "only requests that go to a pool are mirrored; remove mirror");
    if (route->respond.body && !http_status_has_body(route->respond.status))
        report_error(reader->problems, position_of(&route->respond.section, "body"),
                     "a %u has no body; remove it", route->respond.status);
    if (is_key_set(&route->match.section, "sni") && listener->mode == MODE_HTTP &&
        !listener->tls.section.is_present)
        report_error(reader->problems, position_of(&route->match.section, "sni"),
                     "plain HTTP has no sni; match on host, or add tls to the listener");
    if (rule->hosts.count * rule->paths.count > MAX_HOST_PATH_PAIRS)
        report_error(reader->problems, position_of(&route->section, "match"),
                     "its hosts times its paths come to over %d; divide the route",
                     MAX_HOST_PATH_PAIRS);
}

static void verify_route_names(struct reader *reader, const struct listener_config *listener)
{
    struct table names = {0};
    ARRAY_EACH (route, listener->routes) {
        const struct route_config *other =
            find_or_insert(reader, &names, route->section.name, route);
        struct position position = position_of(&route->section, "name");
        if (other)
            report_error(reader->problems, position,
                         "duplicate name '%s', also on %s; give each route its own",
                         route->section.name,
                         line_seen_from(position, position_of(&other->section, "name")).string);
    }
    table_free(&names);
}

/* A TCP connection has no Host header, so the router looks up its TLS server name as the host. */
static const struct rule *rule_for_router(struct reader *reader,
                                          const struct listener_config *listener,
                                          const struct route_config *route)
{
    struct rule *copy = listener->mode == MODE_TCP ? arena_take(reader->arena, sizeof *copy) : NULL;
    if (!copy)
        return &route->match.rule;
    *copy = (struct rule){.hosts = route->match.rule.server_names,
                          .clients = route->match.rule.clients};
    return copy;
}

static void warn_of_shadow(struct reader *reader, struct position route, const route_list *routes,
                           struct shadow shadow)
{
    struct position first = routes->items[shadow.first].section.node->position;
    struct position last = routes->items[shadow.last].section.node->position;
    if (shadow.first != shadow.last)
        report_warning(reader->problems, route,
                       "this route can never match, since earlier routes, from %s to %s, take all "
                       "its requests between them; move it above them, or remove it",
                       line_seen_from(route, first).string, line_seen_from(route, last).string);
    else
        report_warning(reader->problems, route,
                       "this route can never match, since the one on %s comes first and takes its "
                       "requests; %s",
                       line_seen_from(route, first).string,
                       route.source == first.source
                           ? "move it above that one"
                           : "narrow that one's match, or remove one of them");
}

/* `shadows` has the routes that hide each route. */
static bool is_hidden_with_inner_routes(const route_list *routes, const struct shadow *shadows,
                                        const struct route_config *outer)
{
    size_t index = outer - routes->items;
    size_t first = index - outer->inner_routes.count;
    bool is_hidden = shadows[index].last < first;
    for (size_t i = first; is_hidden && i < index; i++)
        is_hidden = shadows[i].last != ROUTE_NONE;
    return is_hidden;
}

/* An outer route that is hidden whole gets one warning. It is usual for inner routes to leave it no
 * request, and that matters only if it has something of its own to answer with. */
static void warn_of_shadows(struct reader *reader, const route_list *routes,
                            const struct shadow *shadows)
{
    for (size_t i = 0; i < routes->count; i++) {
        const struct route_config *outer = routes->items[i].outer;
        bool is_first_inner =
            outer && i + outer->inner_routes.count == (size_t)(outer - routes->items);
        if (is_first_inner && is_hidden_with_inner_routes(routes, shadows, outer))
            i += outer->inner_routes.count;
        const struct route_config *route = &routes->items[i];
        if (!route->is_shadowed)
            continue;
        struct position position = route->section.node->position;
        struct position earlier = routes->items[shadows[i].last].section.node->position;
        if (is_hidden_with_inner_routes(routes, shadows, route))
            warn_of_shadow(reader, position, routes, shadows[i]);
        else if (route_has_local_action(route))
            report_warning(reader->problems, position,
                           "this route's own action is never used, since the route on %s takes "
                           "the requests that are left; remove one of them",
                           line_seen_from(position, earlier).string);
    }
}

/* The routes of one file share one copy of its path. */
static void record_positions(struct reader *reader, const route_list *routes)
{
    const struct source *source = NULL;
    const char *file = "";
    ARRAY_EACH (route, *routes) {
        struct position position = route->section.node->position;
        if (position.source != source && position.source)
            file = ARENA_JOIN(reader->arena, slice_of(position.source->path)).data;
        source = position.source;
        route->match.rule.file = file;
        route->match.rule.line = position.line;
    }
}

static void build_router(struct reader *reader, struct listener_config *listener)
{
    struct router *router = router_create(reader->arena);
    struct arena scratch = {0};
    struct shadow_index *index = shadow_index_create(&scratch);
    struct shadow *shadows = arena_allocate(&scratch, listener->routes.count, sizeof *shadows);
    for (size_t i = 0; router && index && shadows && i < listener->routes.count; i++) {
        struct route_config *route = &listener->routes.items[i];
        const struct rule *rule = rule_for_router(reader, listener, route);
        route->is_shadowed = shadow_index_add(index, rule) != ROUTE_NONE;
        shadows[i] = shadow_of_latest(index);
        router_add(router, rule);
    }
    if (shadows)
        warn_of_shadows(reader, &listener->routes, shadows);
    listener->router = router;
    reader->arena->failed |= scratch.failed;
    arena_free(&scratch);
}

static void verify_destination(struct reader *reader, const struct listener_config *listener)
{
    const struct section *section = &listener->section;
    if (section->node->kind == NODE_MAP && !is_key_set(section, "pool") &&
        listener->routes.count == 0 && !is_misspelt_in(&listener_section, section->node, "pool") &&
        !is_misspelt_in(&listener_section, section->node, "routes"))
        report_error(reader->problems, section->node->position,
                     "this listener has no 'pool'; add the name of the pool that serves it%s",
                     listener->mode == MODE_HTTP ? ", or add routes" : "");
}

/* A peer that may send a PROXY header can claim any client address, so a listener that other
 * machines can reach must list such peers. */
static void verify_proxy_senders(struct reader *reader, struct listener_config *listener)
{
    struct proxy_senders *senders = &listener->proxy_senders;
    listener->accept_proxy_protocol = senders->are_trusted_proxies || senders->networks.count > 0;
    networks_normalise(&senders->networks);
    if (!senders->are_trusted_proxies)
        return;
    senders->networks = listener->trusted_proxies;
    bool is_local = true;
    ARRAY_EACH (bind, listener->bind)
        is_local &= bind->address.any.sa_family == AF_UNSPEC || /* an unresolved name */
                    address_is_unix(&bind->address) || address_is_loopback(&bind->address);
    if (senders->networks.count == 0 && !is_local)
        report_error(reader->problems, position_of(&listener->section, "accept_proxy_protocol"),
                     "accept_proxy_protocol would let anyone claim any address; list the networks "
                     "of your proxies here, such as [10.0.0.0/8], or in trusted_proxies");
}

static void verify_socket_mode(struct reader *reader, const struct listener_config *listener)
{
    bool has_unix_socket = false;
    ARRAY_EACH (bind, listener->bind)
        has_unix_socket |= address_is_unix(&bind->address);
    if (is_key_set(&listener->section, "socket_mode") && !has_unix_socket &&
        !reader->problems->has_error)
        report_warning(reader->problems, position_of(&listener->section, "socket_mode"),
                       "socket_mode has no effect, since this listener has no Unix socket; remove "
                       "it");
}

void verify_listener(struct reader *reader, struct listener_config *listener)
{
    if (listener->timeouts.idle == 0)
        listener->timeouts.idle = listener->mode == MODE_HTTP ? HTTP_IDLE_TIMEOUT : FOREVER;
    const struct node *mode = node_get(listener->section.node, "mode");
    if (!mode || strcmp(mode->text, "tcp") == 0) {
        refuse_http_settings(reader, &listener_section, &listener->section);
        ARRAY_EACH (route, listener->routes)
            refuse_http_settings(reader, &route_section, &route->section);
    }
    verify_listener_tls(reader, listener);
    networks_normalise(&listener->trusted_proxies);
    verify_proxy_senders(reader, listener);
    verify_socket_mode(reader, listener);
    verify_access(reader, &listener->section, &listener->access);
    verify_destination(reader, listener);
    verify_http_options(reader, &listener->http);
    verify_route_names(reader, listener);
    ARRAY_EACH (route, listener->routes)
        verify_route(reader, listener, route);
    if (listener->routes.count > 0 && !reader->problems->has_error) {
        verify_sites(reader, listener);
        record_positions(reader, &listener->routes);
        warn_of_impossible_routes(reader, listener);
        build_router(reader, listener);
    }
}
