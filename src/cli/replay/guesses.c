#include "cli/replay/guesses.h"

#include <inttypes.h>
#include <stdio.h>

#include "http/escape.h"

/* Stands for a host that no route names. */
#define OTHER_HOST "unknown.invalid"

/* The routes that might be searched. */
enum route_set {
    OLD_ROUTES,
    NEW_ROUTES,
    MOVED_ROUTES, /* those of the new file that are not unmoved */
    CHANGED_OLD_ROUTES,
    CHANGED_NEW_ROUTES,
    ROUTE_SETS,
};

/* A router of the rules that a log may be unable to answer, without those conditions. */
struct route_index {
    const struct router *router; /* NULL until it is needed */
    ARRAY_OF(const struct rule *) rules;
};

/* On a TCP listener, the host is the TLS server name. */
static slice_list names_of(const struct rule *rule)
{
    return rule->hosts.count > 0 ? rule->hosts : rule->server_names;
}

struct slice only_host_of(const struct route_config *route)
{
    slice_list names = names_of(&route->match.rule);
    return names.count == 1 && !slice_starts_with(names.items[0], "*") ? names.items[0]
                                                                       : slice_of("");
}

static bool covers(const struct rule *rule, struct slice host)
{
    slice_list names = names_of(rule);
    ARRAY_EACH (name, names) {
        if (host_pattern_covers(*name, host))
            return true;
    }
    return names.count == 0;
}

struct condition {
    enum value_kind kind;
    struct slice name;
    struct slice value;
    const struct regex_pattern *regex; /* or NULL */
};

/* Gives the rule's conditions on headers, cookies and parameters, one for each index from 0. */
static bool condition_at(const struct rule *rule, size_t index, struct condition *condition)
{
    static const enum value_kind kinds[] = {VALUE_HEADER, VALUE_COOKIE, VALUE_PARAMETER};
    const parameter_list *values[] = {&rule->headers, &rule->cookies, &rule->query};
    const named_regex_list *regexes[] = {&rule->header_regexes, &rule->cookie_regexes};
    for (size_t i = 0; i < LENGTH_OF(values); index -= values[i++]->count) {
        if (index < values[i]->count) {
            const struct parameter *item = &values[i]->items[index];
            *condition = (struct condition){kinds[i], item->name, item->value, NULL};
            return true;
        }
    }
    for (size_t i = 0; i < LENGTH_OF(regexes); index -= regexes[i++]->count) {
        if (index < regexes[i]->count) {
            const struct named_regex *item = &regexes[i]->items[index];
            *condition = (struct condition){kinds[i], item->name, SLICE(""), &item->regex};
            return true;
        }
    }
    return false;
}

struct slice unknown_in_rule(struct replayed *replayed, const struct rule *rule)
{
    struct slice unknown = SLICE("");
    struct condition condition;
    for (size_t i = 0; unknown.length == 0 && condition_at(rule, i, &condition); i++)
        unknown = unknown_in_value(replayed, condition.kind, condition.name);
    return unknown;
}

static bool is_in_set(const struct listener_pair *pair, enum route_set set, size_t route)
{
    return set == MOVED_ROUTES         ? !pair->routes[route].is_unmoved
           : set == CHANGED_OLD_ROUTES ? !pair->is_unchanged[OLD][route]
           : set == CHANGED_NEW_ROUTES ? !pair->is_unchanged[NEW][route]
                                       : true;
}

static void build_index(struct route_index *index, const struct listener_pair *pair,
                        enum route_set set, bool has_host, struct arena *arena)
{
    const route_list *routes =
        &pair->sides[set == OLD_ROUTES || set == CHANGED_OLD_ROUTES ? OLD : NEW]->routes;
    struct router *router = router_create(arena);
    index->router = router;
    index->rules.items = arena_allocate(arena, routes->count + 1, sizeof(void *));
    if (!router || !index->rules.items)
        return;
    ARRAY_EACH (route, *routes) {
        const struct rule *rule = &route->match.rule;
        bool is_open = condition_at(rule, 0, &(struct condition){0}) ||
                       (!has_host && names_of(rule).count > 0);
        if (!is_open || !is_in_set(pair, set, route - routes->items))
            continue;
        struct rule *relaxed = arena_take(arena, sizeof *relaxed);
        if (!relaxed)
            return;
        *relaxed = (struct rule){.hosts = has_host ? rule->hosts : (slice_list){0},
                                 .paths = rule->paths,
                                 .methods = rule->methods,
                                 .clients = rule->clients,
                                 .path_regex = rule->path_regex};
        router_add(router, relaxed);
        index->rules.items[index->rules.count++] = rule;
    }
}

/* Returns NULL if memory ran out. */
static const struct route_index *index_of(struct replayed *replayed, enum route_set set)
{
    struct listener_pair *pair = replayed->listeners;
    struct arena *arena = &replayed->pairs->arena;
    bool has_host = replayed->logged->has_host;
    if (!pair->indexes)
        pair->indexes = arena_allocate(arena, 2 * (size_t)ROUTE_SETS, sizeof *pair->indexes);
    struct route_index *index = pair->indexes ? &pair->indexes[2 * set + has_host] : NULL;
    if (index && !index->router)
        build_index(index, pair, set, has_host, arena);
    return arena->failed ? NULL : index;
}

struct route_search {
    struct guesses *guesses;
    struct replayed *replayed;
    const struct rule *taken;
    const struct route_index *index;
    size_t next; /* the first rule of the index that has not been looked at */
};

static struct slice host_for(struct slice pattern, struct arena *arena)
{
    return slice_starts_with(pattern, "*") ? ARENA_JOIN(arena, SLICE("any"), slice_from(pattern, 1))
                                           : pattern;
}

static void add_hosts(struct route_search *search, const struct rule *rule)
{
    struct guesses *guesses = search->guesses;
    slice_list names = names_of(rule);
    ARRAY_EACH (name, names) {
        struct slice host = host_for(*name, search->replayed->arena);
        size_t i = 0;
        while (i < guesses->host_count && !slice_equal(guesses->hosts[i], host))
            i++;
        if (i < guesses->host_count || (search->taken && !covers(search->taken, host)))
            continue;
        if (i < MAX_GUESSES)
            guesses->hosts[guesses->host_count++] = host;
        else
            guesses->too_many =
                slice_of(search->replayed->request.head ? UNKNOWN_HOST : UNKNOWN_SERVER_NAME);
    }
}

static bool shares_host(const struct rule *a, const struct rule *b)
{
    slice_list names = names_of(a);
    ARRAY_EACH (name, names) {
        if (covers(b, *name))
            return true;
    }
    return false;
}

static bool is_worth_a_guess(size_t index, void *context)
{
    const struct route_search *search = context;
    const struct rule *rule = search->index->rules.items[index];
    if (index < search->next)
        return false;
    if (search->replayed->logged->has_host || names_of(rule).count == 0)
        return unknown_in_rule(search->replayed, rule).length > 0;
    return !search->taken || shares_host(rule, search->taken) || shares_host(search->taken, rule);
}

static bool search_routes(struct route_search *search, enum route_set set)
{
    struct guesses *guesses = search->guesses;
    struct replayed *replayed = search->replayed;
    search->index = index_of(replayed, set);
    if (!search->index)
        return false;
    struct route_filter filter = {.accepts = is_worth_a_guess, .context = search};
    for (search->next = 0;
         search->next < search->index->rules.count && guesses->too_many.length == 0;) {
        replayed->request.work = (struct routing_work){0};
        size_t found =
            router_match_reading(search->index->router, &replayed->request, &filter).index;
        if (found == ROUTE_NONE)
            break;
        search->next = found + 1;
        const struct rule *rule = search->index->rules.items[found];
        struct slice unknown = unknown_in_rule(replayed, rule);
        if (!replayed->logged->has_host && names_of(rule).count > 0) {
            add_hosts(search, rule);
            if (search->taken)
                add_hosts(search, search->taken);
        }
        if (unknown.length > 0 && guesses->rule_count <= MAX_GUESSES)
            guesses->rules[guesses->rule_count++] = rule;
        else if (unknown.length > 0)
            guesses->too_many = unknown;
    }
    return true;
}

/* If the logged route is unmoved, no other unmoved route can take the request from it. */
bool guesses_list(struct guesses *guesses, struct replayed *replayed, bool trusts_route,
                  const struct route_config *taken)
{
    const struct listener_pair *pair = replayed->listeners;
    *guesses = (struct guesses){.rule_count = 1, .too_many = SLICE("")};
    struct route_search search = {guesses, replayed, .taken = taken ? &taken->match.rule : NULL};
    bool has_host = replayed->logged->has_host;
    bool has_named_host = taken && names_of(search.taken).count > 0;
    bool is_unmoved = !taken || pair->has_unmoved[taken - pair->sides[OLD]->routes.items];
    if (has_host)
        guesses->hosts[guesses->host_count++] = replayed->logged->host;
    else if (!has_named_host)
        guesses->hosts[guesses->host_count++] = slice_of(OTHER_HOST);
    else if (is_unmoved) /* only the routes that are found below can tell its hosts apart */
        guesses->hosts[guesses->host_count++] =
            host_for(names_of(search.taken).items[0], replayed->arena);
    else
        add_hosts(&search, search.taken);
    return search_routes(&search, is_unmoved ? MOVED_ROUTES : NEW_ROUTES) &&
           (trusts_route || search_routes(&search, OLD_ROUTES));
}

bool guesses_list_changed(struct guesses *guesses, struct replayed *replayed)
{
    const struct logged *logged = replayed->logged;
    *guesses = (struct guesses){.hosts = {logged->has_host ? logged->host : slice_of(OTHER_HOST)},
                                .host_count = 1,
                                .rule_count = 1,
                                .too_many = SLICE("")};
    struct route_search search = {guesses, replayed, .taken = NULL};
    return search_routes(&search, CHANGED_NEW_ROUTES) && search_routes(&search, CHANGED_OLD_ROUTES);
}

/* Filling a request in. */

struct assumed {
    struct condition condition; /* `value` is what the request gets */
    bool is_exact;              /* some condition asks for just that value */
};

typedef ARRAY_OF(struct assumed) assumed_list;

static struct assumed *find_assumed(const assumed_list *list, const struct condition *condition)
{
    ARRAY_EACH (item, *list) {
        bool is_header = condition->kind == VALUE_HEADER;
        if (item->condition.kind == condition->kind &&
            (is_header ? slice_equal_any_case : slice_equal)(item->condition.name, condition->name))
            return item;
    }
    return NULL;
}

/* Returns false if the rule asks for another value than an earlier rule. */
static bool assume(assumed_list *list, const struct rule *rule, struct replayed *replayed)
{
    struct condition condition;
    for (size_t i = 0; rule && condition_at(rule, i, &condition); i++) {
        if (unknown_in_value(replayed, condition.kind, condition.name).length == 0)
            continue;
        struct assumed *item = find_assumed(list, &condition);
        if (!item) {
            item = &list->items[list->count++];
            item->condition =
                (struct condition){condition.kind, condition.name, SLICE("~0~"), NULL};
        }
        struct slice *value = &item->condition.value;
        if (condition.regex && !item->is_exact) {
            *value = ARENA_JOIN(replayed->arena, *value,
                                slice_of(stand_in_for_regex(condition.regex).string));
        } else if (!condition.regex && !slice_is(condition.value, "*")) {
            if (item->is_exact && !slice_equal(*value, condition.value))
                return false;
            *value = condition.value;
            item->is_exact = true;
        }
    }
    return true;
}

static size_t count_conditions(const struct rule *rule)
{
    return rule ? rule->headers.count + rule->cookies.count + rule->query.count +
                      rule->header_regexes.count + rule->cookie_regexes.count
                : 0;
}

static void add_header(struct offline_request *request, struct slice name, struct slice value)
{
    if (value.length > 0)
        request->headers.items[request->headers.count++] =
            (struct http_field){.name = name, .value = value};
}

/* The first parameter of a name counts, so the assumed one goes in front. */
static struct slice with_parameter(struct slice target, const struct condition *condition,
                                   struct arena *arena)
{
    struct slice path = slice_split(&target, '?');
    return ARENA_JOIN(arena, path, SLICE("?"), escape_url(condition->name, "", arena), SLICE("="),
                      escape_url(condition->value, "", arena), SLICE("&"), target);
}

/* Forwarding headers count only from a trusted proxy, so one must have sent the request. */
static void send_through_proxy(struct offline_request *request, struct replayed *replayed)
{
    const network_set *trusted = &replayed->listeners->sides[OLD]->trusted_proxies;
    if (trusted->count == 0 || networks_contain(trusted, &request->client) ||
        !replayed->logged->is_own)
        return;
    add_header(request, slice_of("X-Forwarded-For"), request_client_text(&replayed->request));
    request->client = trusted->items[0].last;
}

static void apply(const struct condition *condition, struct offline_request *request,
                  struct replayed *replayed)
{
    struct arena *arena = replayed->arena;
    if (condition->kind == VALUE_PARAMETER) {
        request->target = with_parameter(request->target, condition, arena);
    } else if (condition->kind == VALUE_COOKIE) {
        add_header(request, slice_of("Cookie"),
                   ARENA_JOIN(arena, condition->name, SLICE("="), condition->value));
    } else {
        enum http_field_kind kind = http_field_kind_of(condition->name);
        if (kind == FIELD_HOST)
            request->host = condition->value;
        else
            add_header(request, condition->name, condition->value);
        if (kind == FIELD_UPGRADE)
            add_header(request, slice_of("Connection"), slice_of("Upgrade"));
        if (KIND(kind) & FORWARDING_KINDS)
            send_through_proxy(request, replayed);
    }
}

bool guess_to_request(const struct guess *guess, struct replayed *replayed,
                      struct offline_request *request)
{
    const struct logged *logged = replayed->logged;
    struct arena *arena = replayed->arena;
    struct slice name = logged->has_host ? replayed->request.host : guess->host;
    *request = (struct offline_request){.client = logged->client,
                                        .server_name = name,
                                        .method = logged->method,
                                        .target = logged->target,
                                        .host = guess->host,
                                        .is_signed_in = true,
                                        .user = logged->user};
    if (guess->taken && !rule_matches_server_name(guess->taken, name))
        request->server_name = host_for(guess->taken->server_names.items[0], arena);

    assumed_list list;
    size_t count = count_conditions(guess->taken) + count_conditions(guess->rule);
    if ((guess->rule && !covers(guess->rule, name)) || !ARENA_ARRAY(arena, list, count + 1) ||
        !ARENA_ARRAY(arena, request->headers, 2 * count + 5) ||
        !assume(&list, guess->taken, replayed) || !assume(&list, guess->rule, replayed))
        return false;
    add_header(request, slice_of("X-API-Key"), guess->api_key);
    ARRAY_EACH (item, list)
        apply(&item->condition, request, replayed);
    add_header(request, slice_of("Referer"), logged->referer);
    add_header(request, slice_of("User-Agent"), logged->user_agent);
    add_header(request, slice_of("X-Forwarded-For"), logged->forwarded_for);
    if (guess->body_size > 0) {
        char digits[24];
        snprintf(digits, sizeof digits, "%" PRIu64, guess->body_size);
        add_header(request, slice_of("Content-Length"), ARENA_JOIN(arena, slice_of(digits)));
    }
    return true;
}
