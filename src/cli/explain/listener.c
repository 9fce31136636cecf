/* A URL names the public side of a site, and a container or a load balancer in front may bring it
 * to another port. So the port decides if some listener has it, and the scheme and host otherwise.
 */
#include "cli/explain/listener.h"

struct choice {
    struct report *report;
    const struct typed_url *url;
    struct slice name; /* the URL's host, as a route sees it */
    struct ip ip;      /* the same as an address; unknown unless it is one, or is localhost */
    ARRAY_OF(const struct listener_config *) left;
};

typedef bool listener_test(const struct choice *choice, const struct listener_config *listener);

/* Keeps the listeners that pass, and returns true. Keeps all if none passes. */
static bool narrow(struct choice *choice, listener_test *passes)
{
    size_t kept = 0;
    for (size_t i = 0; i < choice->left.count; i++) {
        if (passes(choice, choice->left.items[i]))
            choice->left.items[kept++] = choice->left.items[i];
    }
    choice->left.count = kept > 0 ? kept : choice->left.count;
    return kept > 0;
}

/* A host name in `bind` is not looked up unless the file is loaded to serve. */
static unsigned port_of(const struct address_config *bind)
{
    return bind->address.any.sa_family == AF_UNSPEC ? bind->port : address_port(&bind->address);
}

static const struct address_config *find_bind(const struct listener_config *listener, unsigned port,
                                              const struct ip *ip)
{
    ARRAY_EACH (bind, listener->bind) {
        struct address wanted = ip ? address_of(ip, port) : bind->address;
        if (port != 0 && port_of(bind) == port &&
            (!ip || address_overlaps(&bind->address, &wanted)))
            return bind;
    }
    return NULL;
}

static bool binds_port(const struct choice *choice, const struct listener_config *listener)
{
    return find_bind(listener, choice->url->port, NULL);
}

static bool binds_address(const struct choice *choice, const struct listener_config *listener)
{
    return ip_is_known(&choice->ip) && find_bind(listener, choice->url->port, &choice->ip);
}

static bool has_tls(const struct listener_config *listener)
{
    return listener->tls.section.is_present;
}

/* Whether a connection of the URL's kind would get past the listener's handshake. */
static bool can_take(const struct choice *choice, const struct listener_config *listener)
{
    if (choice->url->scheme == SCHEME_NONE || choice->url->scheme == SCHEME_TCP)
        return true;
    return url_wants_tls(choice->url) ? has_tls(listener) || listener->mode == MODE_TCP
                                      : !has_tls(listener);
}

static bool takes_at_port(const struct choice *choice, const struct listener_config *listener)
{
    return binds_port(choice, listener) && can_take(choice, listener);
}

static bool is_http(const struct choice *choice UNUSED, const struct listener_config *listener)
{
    return listener->mode == MODE_HTTP;
}

static bool is_made_for_scheme(const struct choice *choice, const struct listener_config *listener)
{
    bool is_tcp = listener->mode == MODE_TCP;
    bool expects_tls = has_tls(listener) || listener->reads_server_name;
    switch (choice->url->scheme) {
    case SCHEME_HTTPS:
        return expects_tls;
    case SCHEME_TLS:
        return is_tcp && expects_tls;
    case SCHEME_TCP:
        return is_tcp;
    default:
        return !is_tcp && !expects_tls;
    }
}

static bool names_host(const struct choice *choice, const struct listener_config *listener)
{
    ARRAY_EACH (route, listener->routes) {
        const struct rule *rule = &route->match.rule;
        struct rule hosts = {.server_names =
                                 rule->hosts.count > 0 ? rule->hosts : rule->server_names};
        if (hosts.server_names.count > 0 && rule_matches_server_name(&hosts, choice->name))
            return true;
    }
    return has_tls(listener) && tls_server_has_certificate(listener->tls.server, choice->name);
}

static bool is_public(const struct choice *choice UNUSED, const struct listener_config *listener)
{
    ARRAY_EACH (bind, listener->bind) {
        if (!address_is_unix(&bind->address) && !address_is_loopback(&bind->address))
            return true;
    }
    return false;
}

/* Returns why the listeners that are left were chosen. */
static const char *narrow_by_url(struct choice *choice)
{
    const struct typed_url *url = choice->url;
    bool is_alone = choice->left.count == 1;
    const char *why = "";
    if (narrow(choice, url->has_port ? binds_port : takes_at_port)) {
        narrow(choice, binds_address);
        narrow(choice, can_take);
    } else {
        bool has_scheme = narrow(choice, is_made_for_scheme);
        if (!has_scheme && url->scheme != SCHEME_TCP && url->scheme != SCHEME_TLS)
            narrow(choice, is_http);
        why = is_alone || !has_scheme ? "the only one that could serve it"
                                      : "the one for this scheme";
    }
    size_t count = choice->left.count;
    if (count > 1 && narrow(choice, names_host) && choice->left.count < count)
        why = "the one that names this host";
    count = choice->left.count;
    if (count > 1 && !ip_is_known(&choice->ip) && narrow(choice, is_public) &&
        choice->left.count < count)
        why = "the one that other machines can reach";
    return why;
}

static enum exit_status fail_for_several(const struct choice *choice)
{
    const char *names = "";
    ARRAY_EACH (listener, choice->left)
        names = report_format(choice->report, "%s%s%s (%s)", names, names[0] ? ", " : "",
                              (*listener)->section.name, (*listener)->bind.items[0].text);
    print_error(
        "several listeners could get this URL: %s; name one with --listener, or give its port",
        names);
    return EXIT_USAGE;
}

static enum exit_status find_named(struct choice *choice, const char *name)
{
    struct suggestion suggestion = {.typed = name};
    ARRAY_EACH (listener, choice->left) {
        if (strcmp((*listener)->section.name, name) == 0) {
            choice->left.items[0] = *listener;
            choice->left.count = 1;
            return EXIT_DONE;
        }
        suggestion_offer(&suggestion, (*listener)->section.name);
    }
    return fail_for_unknown("listener", &suggestion);
}

static void enter(struct report *report, const struct listener_config *listener,
                  const struct address_config *bind)
{
    report->request.listener = listener;
    report->request.local = &bind->address;
    report_begin_step(report, "listener");
    report_say(report, "%s, %s on %s", listener->section.name,
               listener->mode == MODE_HTTP ? (has_tls(listener) ? "HTTPS" : "HTTP")
                                           : (has_tls(listener) ? "TCP with TLS" : "TCP"),
               bind->text);
    if (has_tls(listener) && listener->tls.client_ca.path)
        report_unknown_fact(report,
                            listener->tls.client_auth == CLIENT_AUTH_REQUIRED
                                ? "the client's certificate, which the listener requires; it "
                                  "counts as valid, with no subject"
                                : "the client's certificate; it counts as having none");
}

static void tell_choice(const struct choice *choice, const char *why)
{
    struct report *report = choice->report;
    const struct typed_url *url = choice->url;
    const struct listener_config *listener = choice->left.items[0];
    const struct address_config *bind =
        find_bind(listener, url->port, binds_address(choice, listener) ? &choice->ip : NULL);
    enter(report, listener, bind ? bind : listener->bind.items);
    if (why[0] && !bind && url->port != 0)
        report_say(report, "port %u is not among its own, but it is %s", url->port, why);
    else if (why[0])
        report_say(report, "it is %s", why);

    bool is_encrypted = has_tls(listener) || url_wants_tls(url) ||
                        (url->scheme == SCHEME_NONE && listener->reads_server_name);
    struct ip unused;
    if (is_encrypted && url->scheme != SCHEME_TCP && !ip_parse(url->host, &unused))
        report->request.server_name = url->host;
    if (listener->mode == MODE_HTTP && url_wants_tls(url) && !has_tls(listener))
        report_say(report, "it has no TLS, so the request arrives as plain HTTP; for a proxy in "
                           "front, give --from and its X-Forwarded- headers");
    else if (url->scheme == SCHEME_HTTP && has_tls(listener))
        report_say(report, "it takes only TLS, so the URL counts as https://");
}

enum exit_status explain_choose_listener(struct report *report, const struct config *config,
                                         const struct typed_url *url, const char *name)
{
    struct choice choice = {report, url,
                            .name = key_normalise(KEY_HOST, url->host, &report->arena)};
    if (config->listeners.count == 0)
        return fail("the file has no listeners");
    choice.left.items =
        arena_allocate(&report->arena, config->listeners.count, sizeof(struct listener_config *));
    if (!choice.left.items)
        return fail("out of memory");
    ARRAY_EACH (listener, config->listeners)
        choice.left.items[choice.left.count++] = listener;
    if (!ip_parse(slice_is(choice.name, "localhost") ? slice_of("127.0.0.1") : url->host,
                  &choice.ip))
        choice.ip = (struct ip){0};

    if (name && find_named(&choice, name) != EXIT_DONE)
        return EXIT_FAILED;
    const char *why = name ? "" : narrow_by_url(&choice);
    if (choice.left.count > 1)
        return fail_for_several(&choice);
    const struct listener_config *listener = choice.left.items[0];
    if (!name && url->has_port && binds_port(&choice, listener) && !can_take(&choice, listener))
        return fail("listener '%s' has port %u, and %s; write the URL with %s://",
                    listener->section.name, url->port,
                    has_tls(listener) ? "takes only TLS" : "has no TLS",
                    has_tls(listener) ? "https" : "http");
    tell_choice(&choice, why);
    return EXIT_DONE;
}

bool explain_follow_relay(struct report *report, const struct config *config,
                          const struct offline_outcome *outcome)
{
    struct offline_request *request = &report->request;
    if (request->listener->mode != MODE_TCP || !outcome->backend)
        return false;
    const struct pool_config *pool = outcome->pool->config;
    const struct address *address = &outcome->backend->config->address.address;
    bool is_here = address_is_unix(address) || address_is_loopback(address);
    ARRAY_EACH (listener, config->listeners) {
        ARRAY_EACH (bind, listener->bind) {
            if (address->any.sa_family == AF_UNSPEC || listener == request->listener ||
                !(is_here ? address_overlaps : address_equal)(&bind->address, address))
                continue;
            if (has_tls(request->listener)) /* any TLS from here on is the pool's own */
                request->server_name = slice_of(pool->tls.server_name ? pool->tls.server_name : "");
            if (pool->send_proxy_protocol == PROXY_OFF)
                request->client = ip_of(address);
            enter(report, listener, bind);
            report_say(report, "that backend is this listener, so the request goes on here");
            return true;
        }
    }
    return false;
}
