/* Checks that each template's values can be known where it is used. */
#include "config/values/template.h"

#include <ctype.h>

#include "base/scan.h"
#include "base/suggest.h"
#include "config/verify/verify.h"
#include "config/yaml/foreign_syntax.h"

#define PER_CLIENT_VALUES \
    (VALUE_SET(VALUE_ID) | VALUE_SET(VALUE_CLIENT_IP) | VALUE_SET(VALUE_CLIENT_PORT))

/* Where a template is used: on one route, on all routes of a listener, or anywhere in the file. */
struct usage {
    struct reader *reader;
    const struct listener_config *listeners;
    size_t listener_count;
    const struct route_config *route; /* NULL for all routes of those listeners */
    bool is_inherited;                /* the inner routes of `route` use it too */
    const struct config *config;
    bool may_lack_user;
};

static bool route_has_group(const struct route_config *route, struct suggestion *group)
{
    const struct regex_pattern *regex = &route->match.rule.path_regex;
    if (!regex->compiled)
        return regex->text != NULL; /* an invalid pattern has been reported */
    for (size_t i = 0; regex_group_name(regex->compiled, i); i++)
        suggestion_offer(group, regex_group_name(regex->compiled, i));
    return regex_has_group(regex->compiled, group->typed);
}

static bool has_group(const struct usage *usage, struct suggestion *group)
{
    if (usage->route) {
        ARRAY_EACH (inner, usage->route->inner_routes) {
            if (usage->is_inherited && route_has_group(inner, group))
                return true;
        }
        return route_has_group(usage->route, group);
    }
    for (size_t i = 0; usage->listeners && i < usage->listener_count; i++) {
        ARRAY_EACH (route, usage->listeners[i].routes) {
            if (route_has_group(route, group))
                return true;
        }
    }
    return false;
}

static void verify_group(const struct usage *usage, const char *name, struct position position)
{
    struct problems *problems = usage->reader->problems;
    struct suggestion group = {.typed = name};
    if (has_group(usage, &group))
        return;
    const char *lack = !usage->route || usage->is_inherited ? "no route's path_regex has that group"
                       : usage->route->match.rule.path_regex.text
                           ? "the route's path_regex has no such group"
                           : "the route has no path_regex";
    if (group.best && !is_one_of(name[0], "0123456789"))
        report_error(problems, position, "${match.%s} is unknown, since %s; did you mean '%s'?",
                     name, lack, group.best);
    else
        report_error(problems, position,
                     "${match.%s} is unknown, since %s; match on one such as '^/u/(?<id>\\d+)$', "
                     "whose group is match.id and match.1",
                     name, lack);
}

static bool may_have_claim(const struct config *config, struct slice claim)
{
    ARRAY_EACH (auth, config->auth) {
        ARRAY_EACH (name, auth->forward.copy_headers) {
            if (slice_equal(*name, claim))
                return true;
        }
        if (auth->type == AUTH_JWT)
            return true;
    }
    return false;
}

static void verify_auth_value(const struct usage *usage, const struct value *value,
                              struct position position)
{
    struct problems *problems = usage->reader->problems;
    if (usage->config->auth.count == 0 && !usage->may_lack_user)
        report_error(problems, position,
                     "an auth value is always empty, since nobody signs in; add an entry under the "
                     "file's 'auth'");
    else if (value->kind == VALUE_CLAIM && !may_have_claim(usage->config, value->name))
        report_warning(problems, position,
                       "${auth.claim.%s} is always empty; a claim comes from a token, or is a "
                       "header as copy_headers spells it",
                       value->name.data);
}

static void verify_template(const struct usage *usage, const struct template *template,
                            struct position position)
{
    if (!template_uses(template, VALUE_SET(VALUE_GROUP) | AUTH_VALUES))
        return;
    ARRAY_EACH (part, template->parts) {
        if (part->value.kind == VALUE_GROUP)
            verify_group(usage, part->value.name.data, position);
        else if (VALUE_SET(part->value.kind) & AUTH_VALUES)
            verify_auth_value(usage, &part->value, position);
    }
}

/* The lack of TLS is not an error, since a plain listener may share its edits with a secure one. */
static void verify_on_listener(const struct usage *usage, const struct template *template,
                               const struct section *section, const char *key)
{
    if (!template_uses(template, VALUE_SET(VALUE_GROUP) | TLS_VALUES | AUTH_VALUES))
        return;
    verify_template(usage, template, position_of(section, key));
    if (template_uses(template, TLS_VALUES) && !usage->listeners->tls.section.is_present)
        report_warning(usage->reader->problems, position_of(section, key),
                       "a tls value is always empty here, since this listener has no tls; add "
                       "tls, or remove the value");
}

static void verify_edit_list(const struct usage *usage, const struct header_edits *edits,
                             const char *key, const header_edit_list *list)
{
    struct section map = {.node = node_get(edits->section.node, key)};
    ARRAY_EACH (edit, *list)
        verify_on_listener(usage, edit->template, &map, edit->name.data);
}

static void verify_edits(const struct usage *usage, const struct http_options *http)
{
    verify_edit_list(usage, &http->request_headers, "set", &http->request_headers.set);
    verify_edit_list(usage, &http->request_headers, "add", &http->request_headers.add);
    verify_edit_list(usage, &http->response_headers, "set", &http->response_headers.set);
    verify_edit_list(usage, &http->response_headers, "add", &http->response_headers.add);
}

/* The Content-Type after these edits, or an empty one if it is gone or cannot be foreseen. */
static struct slice type_after(const struct header_edits *edits, unsigned status, struct slice type)
{
    if (edits->status.count > 0 && !status_is_listed(&edits->status, status))
        return type;
    struct slice name = slice_of("Content-Type");
    ARRAY_EACH (pattern, edits->remove)
        type.length = http_name_matches(*pattern, name) ? 0 : type.length;
    ARRAY_EACH (edit, edits->set) {
        if (http_names_are_alike(edit->name, name))
            type = edit->template || !slice_equal_any_case(edit->name, name) ? slice_of("")
                                                                             : edit->value;
    }
    ARRAY_EACH (edit, edits->add) {
        if (slice_equal_any_case(edit->name, name))
            type = edit->template ? slice_of("") : edit->value; /* browsers go by the last */
    }
    return type;
}

static void escape_body_by_type(struct reader *reader, const struct listener_config *listener,
                                struct route_config *route)
{
    struct respond_config *respond = &route->respond;
    if (!respond->body || template_is_literal(respond->body))
        return;
    struct slice type = slice_of(respond->content_type ? respond->content_type : "text/plain");
    type = type_after(&listener->http.response_headers, respond->status, type);
    type = type_after(&route_outer_options(route)->response_headers, respond->status, type);
    type = type_after(&route->http.response_headers, respond->status, type);
    respond->body = read_template(reader, "body", node_get(respond->section.node, "body"),
                                  template_place_of_body(type), KNOWN_IN_REQUEST);
}

/* HAProxy writes a group as \1, and nginx a named one as $id. Those are known to be groups only
 * here; config/yaml/foreign_syntax.c finds $1. */
static void warn_of_foreign_groups(const struct usage *usage, const struct template *template,
                                   const struct section *section, const char *key)
{
    const struct regex *regex = usage->route->match.rule.path_regex.compiled;
    struct slice rest = template && regex ? template->text : slice_of("");
    for (scan_until(&rest, "$\\"); rest.length > 0; scan_until(&rest, "$\\")) {
        char sign = scan_take(&rest, 1).data[0];
        bool is_number = rest.length > 0 && isdigit((unsigned char)rest.data[0]);
        struct slice name =
            is_number ? scan_take(&rest, 1) : scan_while(&rest, NGINX_NAME_CHARACTERS);
        const char *group = ARENA_JOIN(usage->reader->arena, name).data;
        if (name.length > 0 && is_number == (sign == '\\') && regex_has_group(regex, group))
            report_warning(usage->reader->problems, position_of(section, key),
                           "%c%s is %s's syntax, and is plain text here; write ${match.%s}", sign,
                           group, is_number ? "HAProxy" : "nginx", group);
    }
}

static void verify_route(struct usage usage, struct route_config *route)
{
    struct reader *reader = usage.reader;
    usage.route = route;
    route->match.rule.keeps_groups = reader->used_values & VALUE_SET(VALUE_GROUP);
    escape_body_by_type(reader, usage.listeners, route);
    usage.is_inherited = route_is_outer(route);
    verify_edits(&usage, &route->http);
    usage.is_inherited = false;
    verify_on_listener(&usage, route->rewrite, &route->section, "rewrite");
    verify_on_listener(&usage, route->split_key.template, &route->section, "split_key");
    verify_on_listener(&usage, route->redirect.url, &route->redirect.section, "url");
    verify_on_listener(&usage, route->redirect.host, &route->redirect.section, "host");
    verify_on_listener(&usage, route->respond.body, &route->respond.section, "body");
    warn_of_foreign_groups(&usage, route->rewrite, &route->section, "rewrite");
    warn_of_foreign_groups(&usage, route->redirect.url, &route->redirect.section, "url");
    if (route->cache.section.is_present && template_uses(route->rewrite, PER_CLIENT_VALUES))
        report_warning(reader->problems, position_of(&route->section, "rewrite"),
                       "this rewrite gives each client or request its own URL, so no two share a "
                       "cached response; send the value in request_headers");
}

void verify_templates(struct reader *reader, struct config *config)
{
    ARRAY_EACH (listener, config->listeners) {
        struct usage usage = {reader, listener, .listener_count = 1, .config = config};
        listener->used_values = reader->used_values;
        verify_edits(&usage, &listener->http);
        ARRAY_EACH (route, listener->routes)
            verify_route(usage, route);
    }
    struct usage anywhere = {reader, config->listeners.items,
                             .listener_count = config->listeners.count, .config = config};
    ARRAY_EACH (pool, config->pools) {
        verify_template(&anywhere, pool->hash_key.template,
                        position_of(&pool->section, "hash_key"));
        ARRAY_EACH (param, pool->fastcgi.params)
            verify_template(&anywhere, param->template,
                            position_of(&pool->fastcgi.section, "params"));
    }
    ARRAY_EACH (limit, config->limits)
        verify_template(&anywhere, limit->key.template, position_of(&limit->section, "key"));
    anywhere.may_lack_user = true; /* a log keeps its columns, even if they are empty */
    if (config->access_log.template)
        verify_template(&anywhere, config->access_log.template,
                        position_of(&config->access_log.section, "template"));
}
