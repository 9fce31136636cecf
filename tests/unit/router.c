#include "route/router.h"
#include "http/h1/hop.h"
#include "messages.h"
#include "route/case.h"
#include "route/path.h"
#include "route/shadow.h"

/* Holds whatever a test allocates, until the process exits. */
static struct arena arena;

/* The request is valid until the next call. */
static struct request request_for(const char *text)
{
    static struct http_parsed parsed;
    struct http_head *head = parse_head(text, &parsed);
    HOLDS(http_strip_hop(head, &(struct http_hop){0}));
    struct request request = {0};
    HOLDS(ip_parse(slice_of("10.1.2.3"), &request.client));
    request_read_head(&request, head, &arena);
    return request;
}

static const struct {
    struct key_source source;
    const char *key;
} keys[] = {
    {{KEY_CLIENT_IP, NULL, NULL}, "10.1.2.3"},
    {{KEY_HOST, NULL, NULL}, "a.example"},
    {{KEY_PATH, NULL, NULL}, "/b"},
    {{KEY_URI, NULL, NULL}, "/a/../%62?%71=x+%79&q=2&bare&nul=%00"},
    {{KEY_HEADER, "x-user", NULL}, "first"},
    {{KEY_HEADER, "absent", NULL}, ""},
    {{KEY_COOKIE, "id", NULL}, "a=b"},
    {{KEY_COOKIE, "late", NULL}, "quoted"},
    {{KEY_COOKIE, "ID", NULL}, ""},
    {{KEY_QUERY, "q", NULL}, "x y"},
    {{KEY_QUERY, "nul", NULL}, "%00"},
    {{KEY_QUERY, "bare", NULL}, ""},
};

TEST_EACH(a_key_is_taken_from_its_place_in_the_request, keys)
{
    struct request request =
        request_for("GET /a/../%62?%71=x+%79&q=2&bare&nul=%00 HTTP/1.1\nHost: A.Example.:80\n"
                    "X-User: first\nX-User: id=second\nCookie: xid=1; id=a=b\n"
                    "Cookie: late=\"quoted\"\n\n");
    struct slice key = request_key(&request, &keys[_i].source);
    ASSERT_SLICE(key, keys[_i].key);
}

TEST(a_tcp_connection_has_no_http_keys)
{
    for (enum key_kind kind = KEY_HOST; kind <= KEY_QUERY; kind++)
        HOLDS(request_key(&(struct request){0}, &(struct key_source){kind, "a", NULL}).length == 0);
}

static const struct {
    enum key_kind kind;
    const char *written, *key;
} spellings[] = {
    {KEY_CLIENT_IP, "2001:DB8:0::1", "2001:db8::1"},
    {KEY_CLIENT_IP, "::ffff:10.0.0.1", "10.0.0.1"},
    {KEY_HOST, "A.b.:443", "a.b"},
    {KEY_HOST, "[::1]:80", "[::1]"},
    {KEY_PATH, "//%61?q", "/a"},
    {KEY_HEADER, "//A.", "//A."},
};

TEST_EACH(a_written_key_is_spelt_as_a_request_would_give_it, spellings)
{
    struct slice key = key_normalise(spellings[_i].kind, slice_of(spellings[_i].written), &arena);
    ASSERT_SLICE(key, spellings[_i].key);
}

/* Lists are split at spaces, and a header or parameter is "name=value". */
struct written_rule {
    const char *hosts, *paths, *methods, *header, *query, *client, *regex;
};

static slice_list list_of(const char *words)
{
    slice_list list;
    ARENA_ARRAY(&arena, list, 2);
    for (struct slice rest = slice_of(words ? words : ""); rest.length > 0;)
        list.items[list.count++] = slice_split(&rest, ' ');
    return list;
}

static parameter_list parameters_of(const char *words)
{
    parameter_list list;
    ARENA_ARRAY(&arena, list, 2);
    slice_list pairs = list_of(words);
    ARRAY_EACH (pair, pairs) {
        struct slice name = slice_split(pair, '=');
        list.items[list.count++] = (struct parameter){name, *pair};
    }
    return list;
}

static const struct rule *rule_from(struct written_rule written)
{
    struct rule *rule = arena_take(&arena, sizeof *rule);
    *rule = (struct rule){.hosts = list_of(written.hosts),
                          .paths = list_of(written.paths),
                          .methods = list_of(written.methods),
                          .headers = parameters_of(written.header),
                          .query = parameters_of(written.query)};
    ARENA_ARRAY(&arena, rule->clients, 1);
    if (written.client)
        HOLDS(network_parse(slice_of(written.client), &rule->clients.items[rule->clients.count++]));
    if (written.regex)
        rule->path_regex = (struct regex_pattern){
            written.regex, regex_compile(written.regex, &arena, &(struct text){0})};
    return rule;
}

static const struct {
    struct written_rule rule;
    bool allows;
} conditions[] = {
    {{.methods = "PUT GET"}, true},
    {{.methods = "get"}, false},
    {{.header = "x-a=2"}, true},
    {{.header = "x-a=* x-b=*"}, false},
    {{.header = "x-a=3"}, false},
    {{.header = "upgrade=websocket"}, true},
    {{.query = "q=1 bare=*"}, true},
    {{.query = "q=2"}, false},
    {{.query = "Q=*"}, false},
    {{.client = "10.0.0.0/8"}, true},
    {{.client = "10.0.0.0/16"}, false},
    {{.regex = "^/a$"}, true},
    {{.regex = "^/a$", .methods = "PUT"}, false},
};

TEST_EACH(a_rule_allows_a_request_that_meets_every_condition, conditions)
{
    struct request request = request_for("GET /%61?q=1&q=2&bare HTTP/1.1\nX-A: 1\nX-A: 2\n"
                                         "Connection: upgrade\nUpgrade: WebSocket\n\n");
    ck_assert_int_eq(rule_allows(rule_from(conditions[_i].rule), &request, false),
                     conditions[_i].allows ? REGEX_MATCH : REGEX_NO_MATCH);
}

TEST(a_regex_that_gives_up_does_not_let_a_later_route_serve)
{
    struct router *router = router_create(&arena);
    router_add(router, rule_from((struct written_rule){.regex = "(a+)+$"}));
    router_add(router, rule_from((struct written_rule){0}));
    struct request request = request_for("GET /aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa! HTTP/1.1\n\n");
    struct route_match match = router_match(router, &request);
    ck_assert(match.index == 0 && match.is_undecided);
}

static const struct {
    struct written_rule first, second;
    bool is_shadowed;
} shadows[] = {
    {{.paths = "/a/**"}, {.paths = "/a/*/b /a"}, true},
    {{.paths = "/a/**"}, {.paths = "/a/b /b"}, false},
    {{.paths = "/a/*"}, {.paths = "/a/**"}, false},
    {{.hosts = "*.b"}, {.hosts = "a.b *.a.b"}, true},
    {{.hosts = "*.b"}, {.hosts = "b"}, false},
    {{.methods = "GET PUT"}, {.methods = "PUT"}, true},
    {{.header = "A=*"}, {.header = "a=1 b=2"}, true},
    {{.client = "10.0.0.0/8"}, {.client = "10.1.0.0/16"}, true},
    {{.regex = "a"}, {.regex = "a", .query = "q=1"}, true},
};

TEST_EACH(a_route_that_can_never_match_is_found, shadows)
{
    struct shadow_index *index = shadow_index_create(&arena);
    shadow_index_add(index, rule_from(shadows[_i].first));
    ck_assert_uint_eq(shadow_index_add(index, rule_from(shadows[_i].second)),
                      shadows[_i].is_shadowed ? 0 : ROUTE_NONE);
}

static const char *random_path(struct random *random, const char *const segments[4])
{
    struct slice path = slice_of("");
    for (unsigned count = random_below(random, 4); count > 0; count--)
        path = ARENA_JOIN(&arena, path, SLICE("/"), slice_of(segments[random_below(random, 4)]));
    bool ends_in_slash = path.length == 0 || random_below(random, 8) == 0;
    return ARENA_JOIN(&arena, path, slice_of(ends_in_slash ? "/" : "")).data;
}

static const struct rule *random_rule(struct random *random)
{
    static const char *const hosts[] = {NULL, NULL, NULL, "b", "a.b", "*.b", "*.a.b", "c *.b"};
    static const char *const segments[] = {"a", "b", "*", "**"};
    static const char *const methods[6] = {"GET", "GET PUT"};
    static const char *const pairs[12] = {"k=1", "k=*", "K=2"};
    static const char *const clients[8] = {"10.0.0.0/8", "10.1.0.0/16"};
    static const char *const regexes[12] = {"a$", "^/b"};
    struct slice paths = slice_of("");
    for (unsigned count = (random_below(random, 6) + 2) / 3; count > 0; count--)
        paths = ARENA_JOIN(&arena, paths, slice_of(random_path(random, segments)), SLICE(" "));
    struct written_rule written = {.hosts = ONE_OF(random, hosts), .paths = paths.data};
    written.methods = ONE_OF(random, methods);
    written.header = ONE_OF(random, pairs);
    written.query = ONE_OF(random, pairs);
    written.client = ONE_OF(random, clients);
    written.regex = ONE_OF(random, regexes);
    return rule_from(written);
}

static struct request random_request(struct random *random)
{
    static const char *const methods[] = {"GET ", "PUT ", "POST "};
    static const char *const segments[] = {"a", "b", "c", "**"};
    static const char *const queries[] = {"", "?k=1", "?k=2&K=2"};
    static const char *const hosts[] = {"", "b", "a.b", "c.a.b", "ab", "c", ".b"};
    static const char *const fields[] = {"\n\n", "\nk: 1\n\n", "\nk: 2\n\n"};
    static const char *const clients[] = {"10.1.0.1", "10.2.0.1", "::1"};
    struct slice parts[6] = {[3] = SLICE(" HTTP/1.1\nHost: ")};
    parts[0] = slice_of(ONE_OF(random, methods));
    parts[1] = slice_of(random_path(random, segments));
    parts[2] = slice_of(ONE_OF(random, queries));
    parts[4] = slice_of(ONE_OF(random, hosts));
    parts[5] = slice_of(ONE_OF(random, fields));
    struct request request = request_for(arena_join(&arena, parts, LENGTH_OF(parts)).data);
    HOLDS(ip_parse(slice_of(ONE_OF(random, clients)), &request.client));
    return request;
}

static bool plainly_matches_path(struct slice pattern, struct slice path)
{
    if (pattern.length == 0)
        return path.length == 0;
    struct slice later = pattern;
    struct slice wanted = path_take_segment(&later);
    if (slice_is(wanted, "**") && plainly_matches_path(later, path))
        return true;
    if (path.length == 0)
        return false;
    struct slice segment = path_take_segment(&path);
    if (slice_is(wanted, "**"))
        return plainly_matches_path(pattern, path);
    return (slice_is(wanted, "*") ? segment.length > 0 : slice_equal(wanted, segment)) &&
           plainly_matches_path(later, path);
}

static bool plainly_matches_host(struct slice wanted, struct slice host)
{
    if (wanted.data[0] == '*' && host.length >= wanted.length)
        return slice_equal(slice_from(wanted, 1),
                           slice_from(host, host.length - wanted.length + 1));
    return slice_equal(wanted, host);
}

static bool plainly_matches(const struct rule *rule, struct request *request)
{
    bool has_host = rule->hosts.count == 0;
    bool has_path = rule->paths.count == 0;
    ARRAY_EACH (host, rule->hosts)
        has_host |= plainly_matches_host(*host, request->host);
    ARRAY_EACH (path, rule->paths)
        has_path |= plainly_matches_path(*path, request->path);
    return has_host && has_path && rule_allows(rule, request, false) == REGEX_MATCH;
}

TEST(the_router_agrees_with_trying_each_rule_in_turn)
{
    struct random random = {1};
    for (int round = 0; round < 300; round++) {
        const struct rule *rules[12];
        struct router *router = router_create(&arena);
        for (size_t i = 0; i < LENGTH_OF(rules); i++)
            router_add(router, rules[i] = random_rule(&random));
        for (int i = 0; i < 100; i++) {
            struct request request = random_request(&random);
            size_t first = 0;
            while (first < LENGTH_OF(rules) && !plainly_matches(rules[first], &request))
                first++;
            HOLDS(router_match(router, &request).index ==
                  (first < LENGTH_OF(rules) ? first : ROUTE_NONE));
        }
        arena_free(&arena);
    }
}

static bool keeps_all(size_t index UNUSED, void *context UNUSED)
{
    return true;
}

static bool plainly_matches_reading(const struct rule *rule, struct request request,
                                    bool ignores_case)
{
    struct slice pattern = rule->paths.items[0];
    bool has_path = ignores_case ? plainly_matches_path(case_fold(pattern, &arena),
                                                        case_fold(request.path, &arena))
                                 : plainly_matches_path(pattern, request.path);
    return has_path && rule_allows(rule, &request, ignores_case) == REGEX_MATCH;
}

TEST(a_reading_is_routed_as_by_trying_each_rule_in_turn)
{
    static const char *const wanted[] = {"abc", "ABC", "*", "**"};
    static const char *const sent[] = {"abc", "ABC", "aBc", "xyz"};
    static const char *const regexes[6] = {"abc$", "^/ABC/", "/xyz/abc"};
    struct random random = {3};
    for (int round = 0; round < 3000; round++) {
        const struct rule *rules[12];
        struct router *router = router_create(&arena);
        for (size_t i = 0; i < LENGTH_OF(rules); i++) {
            struct written_rule written = {.paths = random_path(&random, wanted)};
            if (round % 2)
                written.paths = ARENA_JOIN(&arena, SLICE("/**"), slice_of(written.paths)).data;
            written.regex = ONE_OF(&random, regexes);
            router_add(router, rules[i] = rule_from(written));
        }
        struct request request = request_for("GET / HTTP/1.1\n\n");
        request.path = slice_of(random_path(&random, sent));
        struct shortlist shortlist = {.keeps = keeps_all};
        shortlist_add_reading(&shortlist, request.path, &request);
        for (int way = 0; way < 4; way++) {
            struct route_filter filter = {way & 1, .shortlist = way & 2 ? &shortlist : NULL};
            size_t first = 0;
            while (first < LENGTH_OF(rules) &&
                   !plainly_matches_reading(rules[first], request, filter.ignores_case))
                first++;
            HOLDS(router_match_reading(router, &request, &filter).index ==
                  (first < LENGTH_OF(rules) ? first : ROUTE_NONE));
        }
        shortlist_free(&shortlist);
        arena_free(&arena);
    }
}

static const struct {
    const char *regex;    /* followed by the route's number */
    const char *repeated; /* to make a path of 8,000 bytes or more */
    bool is_decided;
} long_paths[] = {
    {"^/area-", "/a", true}, {"/area-", "/a", true},       {"^/.*/area-", "/a", true},
    {"\\.ext", "..", true},  {"[a-z]+(?:!)", "aa", false},
};

TEST_EACH(no_path_takes_twenty_times_the_work_of_a_plain_one, long_paths)
{
    struct router *router = router_create(&arena);
    struct text text = {0};
    for (int i = 1000; i < 2000; i++) {
        text_clear(&text);
        text_printf(&text, long_paths[_i].is_decided ? "%s%d" : "%s(?:%d)", long_paths[_i].regex,
                    i);
        router_add(router, rule_from((struct written_rule){.regex = text_string(&text)}));
    }
    struct request plain = request_for("GET /plain/path HTTP/1.1\n\n");
    struct request request = plain;
    ck_assert_uint_eq(router_match(router, &plain).index, ROUTE_NONE);
    text_clear(&text);
    text_add_string(&text, "/x");
    for (int i = 0; i < 4000; i++)
        text_add_string(&text, long_paths[_i].repeated);
    text_add_string(&text, "/!0123456789");
    request.path = text_slice(&text);
    ck_assert(router_match(router, &request).is_undecided != long_paths[_i].is_decided);
    ck_assert_uint_lt(request.work.spent, 20 * plain.work.spent);
    text_free(&text);
    arena_free(&arena);
}

TEST(no_request_reaches_a_route_that_is_said_to_be_shadowed)
{
    struct random random = {2};
    unsigned shadowed = 0;
    for (int round = 0; round < 300; round++) {
        bool is_shadowed[12];
        struct shadow_index *earlier = shadow_index_create(&arena);
        struct router *router = router_create(&arena);
        for (size_t i = 0; i < LENGTH_OF(is_shadowed); i++) {
            const struct rule *rule = random_rule(&random);
            is_shadowed[i] = shadow_index_add(earlier, rule) != ROUTE_NONE;
            shadowed += is_shadowed[i];
            router_add(router, rule);
        }
        for (int i = 0; i < 200; i++) {
            struct request request = random_request(&random);
            size_t index = router_match(router, &request).index;
            HOLDS(index == ROUTE_NONE || !is_shadowed[index]);
        }
        arena_free(&arena);
    }
    ck_assert_uint_gt(shadowed, 100);
}
