#include "cli/explain/guards.h"

#include <inttypes.h>

#include "proxy/http/steps/auth/auth.h"

/* Names the file that lists the client, or else the key. */
static const char *list_with(struct report *report, const struct network_list *list,
                             const char *key, const struct ip *client)
{
    ARRAY_EACH (file, list->files) {
        ARRAY_EACH (network, file->networks) {
            if (networks_contain(&(network_set){network, 1}, client))
                return report_format(report, "%s_file %s", key, file->path);
        }
    }
    return key;
}

/* Returns whether the rules let the client through. */
static bool explain_rules(struct report *report, const char *owner, struct access rules,
                          struct request *request)
{
    const struct ip *ip = &request->client;
    const char *client = ip_is_known(ip) ? request_client_text(request).data : "a Unix client";
    rules.outer = NULL;
    bool is_allowed = access_allows(&rules, ip);
    if (!is_allowed && networks_contain(&rules.deny.all, ip))
        report_say(report, "%s refuses %s, which is in %s", owner, client,
                   list_with(report, &rules.deny, "deny", ip));
    else if (!is_allowed)
        report_say(report, "%s refuses %s, which is not in allow", owner, client);
    else if (rules.is_exclusive)
        report_say(report, "%s admits %s, which is in %s", owner, client,
                   list_with(report, &rules.allow, "allow", ip));
    else if (access_has_rules(&rules))
        report_say(report, "%s admits %s, which is not in deny", owner, client);
    return is_allowed;
}

void explain_networks(struct report *report, struct request *request, const struct route *route)
{
    const struct route_config *own = route->config;
    if (explain_rules(report, "the listener", route->frontend->config->access, request) &&
        (!own->outer || explain_rules(report, "the outer route", own->outer->access, request)))
        explain_rules(report, "the route", own->access, request);
}

static const char *allowance_of(struct report *report, const struct limit_config *config)
{
    const char *in_flight = report_format(report, "%u in flight", config->max_in_flight);
    if (config->rate.period == 0)
        return in_flight;
    const char *period = report_format(report, "%s", duration_format(config->rate.period).string);
    bool is_one_unit = period[0] == '1' && period[strspn(period, "0123456789")] == period[1] &&
                       !strpbrk(period + 1, "0123456789");
    bool has_own_burst = config->burst != 0 && config->burst != config->rate.count;
    return report_format(report, "%" PRIu64 "/%s%s%s%s", config->rate.count, period + is_one_unit,
                         has_own_burst ? report_format(report, " (burst %u)", config->burst) : "",
                         config->max_in_flight > 0 ? " and " : "",
                         config->max_in_flight > 0 ? in_flight : "");
}

static void explain_charge(struct report *report, const struct limit_charge *charge)
{
    const struct limit *limit = charge->limit;
    const struct limit_config *config = limit->config;
    struct address_key address;
    struct slice key = limit_key_of(limit, charge->request, &address);
    struct text shown = {0};
    if (key.data == &address.nul)
        limit_format_key(limit, key, 0, false, &shown);
    else
        text_printf(&shown, "'%.*s'", SLICE_ARGS(key));

    const char *name = report_key_name(report, &config->key);
    const char *whom = report_format(report, "%s %s", name, text_string(&shown));
    if (config->key.kind == KEY_GLOBAL)
        whom = "all clients together";
    else if (config->key.kind != KEY_CLIENT_IP && key.data == &address.nul)
        whom =
            report_format(report, "client_ip %s, since there is no %s", text_string(&shown), name);
    report_say(report, "%s allows %s for %s%s; it %s the excess", config->section.name,
               allowance_of(report, config), whom, config->shared ? ", counted in Redis" : "",
               config->dry_run                        ? "only counts"
               : config->on_excess == ON_EXCESS_QUEUE ? "queues"
                                                      : "refuses");
    report->arena.failed |= shown.failed;
    text_free(&shown);
}

void explain_limits(struct report *report, const struct route *route,
                    const struct admission *admission)
{
    if (!admission)
        return;
    size_t count =
        admission->state == ADMISSION_AWAITING_USER ? admission->position : admission->count;
    for (size_t i = 0; i < count; i++)
        explain_charge(report, &admission->charges[i]);
    ARRAY_EACH (limit, route->limits) {
        if (networks_contain(&limit->config->exempt, &admission->request->client))
            report_say(report, "%s exempts this client", limit->config->section.name);
    }
    if (admission->count > 0)
        report_unknown_fact(report, "how much of each limit is used up; this counts as the first "
                                    "request");
}

void explain_user_limits(struct report *report, const struct admission *admission)
{
    for (size_t i = 0; admission && i < admission->count; i++) {
        if (limit_counts_users(admission->charges[i].limit->config))
            explain_charge(report, &admission->charges[i]);
    }
}

static const char *what_is_checked(struct report *report, const struct auth_config *config)
{
    const struct forward_auth_config *forward = &config->forward;
    switch (config->type) {
    case AUTH_BASIC:
        return "needs a name and a password from its htpasswd file";
    case AUTH_JWT:
        return "needs a valid JSON Web Token";
    default:
        return report_format(report, "asks pool %s, at %s", forward->pool.name, forward->path);
    }
}

static void explain_forward_auth(struct report *report, const struct forward_auth_config *config,
                                 struct request *request)
{
    ARRAY_EACH (name, config->copy_headers)
        report_say(report, "copies %.*s from its answer", SLICE_ARGS(*name));
    if (config->sign_in) {
        struct value_source source = {.request = request};
        report_say(report, "on a 401, sends a browser to %.*s",
                   SLICE_ARGS(template_expand(config->sign_in, &source).text));
    }
}

void explain_auth(struct report *report, struct exchange *exchange, const struct route *route)
{
    const struct route *required;
    for (size_t i = 0; (required = auth_required(exchange, i)); i++) {
        const struct auth_config *config = required->authenticator->config;
        report_say(report, "%s %s%s", config->section.name, what_is_checked(report, config),
                   required == route
                       ? ""
                       : ", since a backend might take the path for one that it guards");
        if (config->type == AUTH_FORWARD)
            explain_forward_auth(report, &config->forward, exchange_request(exchange));
    }
    if (exchange_request(exchange)->identity)
        report_unknown_fact(report, "whether the client's credentials are accepted; they count as "
                                    "those of a user called USER");
}
