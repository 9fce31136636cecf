/* The index of shadowed rules, against the definition: compare each rule with every earlier one. */
#include "route/shadow.h"
#include "messages.h"
#include "route/literal_start.h"
#include "route/path.h"

#define MAX_RULES 150

static struct arena arena;

static bool covers_name(slice_list patterns, struct slice name)
{
    return rule_matches_server_name(&(struct rule){.server_names = patterns}, name);
}

static bool are_implied(const parameter_list *required, const parameter_list *given,
                        bool (*is_same_name)(struct slice, struct slice))
{
    ARRAY_EACH (wanted, *required) {
        bool is_implied = false;
        ARRAY_EACH (other, *given)
            is_implied |=
                is_same_name(wanted->name, other->name) &&
                (slice_is(wanted->value, "*") || slice_equal(wanted->value, other->value));
        if (!is_implied)
            return false;
    }
    return true;
}

static bool covers_conditions(const struct rule *rule, const struct rule *other)
{
    const char *regex = rule->path_regex.text;
    bool covers =
        (rule->methods.count == 0 || other->methods.count > 0) &&
        (rule->clients.count == 0 || other->clients.count > 0) &&
        (rule->server_names.count == 0 || other->server_names.count > 0) &&
        (!regex || (other->path_regex.text && strcmp(regex, other->path_regex.text) == 0));
    ARRAY_EACH (method, other->methods)
        covers = covers && covers_name(rule->methods, *method);
    ARRAY_EACH (name, other->server_names)
        covers = covers && covers_name(rule->server_names, *name);
    ARRAY_EACH (network, other->clients)
        covers = covers && (rule->clients.count == 0 || networks_cover(&rule->clients, network));
    return covers && are_implied(&rule->headers, &other->headers, slice_equal_any_case) &&
           are_implied(&rule->query, &other->query, slice_equal);
}

static bool covers(const struct rule *rule, const struct rule *other, struct slice host,
                   struct slice path)
{
    if (!covers_name(rule->hosts, host) || !covers_conditions(rule, other))
        return false;
    bool covers_path = rule->paths.count == 0;
    ARRAY_EACH (pattern, rule->paths)
        covers_path |= pattern_covers(*pattern, path);
    return covers_path;
}

/* A rule that is hidden itself is not named as hiding another. */
static bool is_hidden[MAX_RULES];

static bool widen_shadow(const struct rule *earlier, size_t count, const struct rule *part,
                         struct shadow *shadow)
{
    slice_list hosts = rule_hosts(part);
    slice_list paths = rule_paths(part);
    ARRAY_EACH (host, hosts) {
        ARRAY_EACH (path, paths) {
            size_t first = 0;
            while (first < count &&
                   (is_hidden[first] || !covers(&earlier[first], part, *host, *path)))
                first++;
            if (first == count)
                return false;
            *shadow = (struct shadow){MIN(shadow->first, first), MAX(shadow->last, first)};
        }
    }
    return true;
}

#define MAX_PARTS 64

#define KEEP_ONE(list, number, parts)                              \
    if ((list).count > 0 && (parts) * (list).count <= MAX_PARTS) { \
        (list).items += (number) % (list).count;                   \
        (number) /= (list).count;                                  \
        (parts) *= (list).count;                                   \
        (list).count = 1;                                          \
    }

static struct shadow plain_shadow(const struct rule *earlier, size_t count, const struct rule *rule)
{
    struct shadow shadow = {ROUTE_NONE, 0};
    if (widen_shadow(earlier, count, rule, &shadow))
        return shadow;
    shadow = (struct shadow){ROUTE_NONE, 0};
    for (size_t i = 0, parts = 1; i < parts; i++) {
        struct rule part = *rule;
        size_t number = i;
        parts = 1;
        KEEP_ONE(part.methods, number, parts)
        KEEP_ONE(part.server_names, number, parts)
        KEEP_ONE(part.clients, number, parts)
        if (!widen_shadow(earlier, count, &part, &shadow))
            return (struct shadow){ROUTE_NONE, ROUTE_NONE};
    }
    return shadow;
}

enum part {
    HOSTS,
    PATHS,
    SERVER_NAMES,
    METHODS,
    HEADERS,
    QUERY,
    CLIENTS,
    REGEX,
    PARTS
};

#define NAMES "b a.b c.b x.a.b y.a.b *.b *.a.b *.x.a.b ab c *.c d.c"
#define PARAMETERS "k=1 k=2 k=* K=1 K=3 j=1 j=2 j=* i= i=1 h=1 g=*"

static const char *const words[PARTS] = {
    [HOSTS] = NAMES,
    [PATHS] = "a a b b c A * * ** ** ** d",
    [SERVER_NAMES] = NAMES,
    [METHODS] = "GET PUT POST HEAD PATCH DELETE OPTIONS TRACE PURGE LOCK COPY MOVE",
    [HEADERS] = PARAMETERS,
    [QUERY] = PARAMETERS,
    [CLIENTS] = ("0.0.0.0/0 10.0.0.0/8 10.0.0.0/9 10.128.0.0/9 10.1.2.3 11.0.0.0/7 ::/0 ::1 ::/126 "
                 "unix 2001:db8::/32 2001:db8::/61"),
    [REGEX] = "a b c d e f g h i j k A",
};

static struct slice random_word(struct random *random, enum part part)
{
    struct slice rest = slice_of(words[part]);
    for (unsigned skipped = random_below(random, 12); skipped > 0; skipped--)
        slice_split(&rest, ' ');
    return slice_split(&rest, ' ');
}

static struct slice random_path(struct random *random)
{
    struct slice path = slice_of("");
    for (unsigned count = random_below(random, 6); count > 0; count--)
        path = ARENA_JOIN(&arena, path, slice_of("/"), random_word(random, PATHS));
    return path.length == 0 || random_below(random, 8) == 0
               ? ARENA_JOIN(&arena, path, slice_of("/"))
               : path;
}

/* How the rules of one round are made. */
struct recipe {
    unsigned eighths[PARTS]; /* how often a rule has each part */
    unsigned max_items;
};

static slice_list random_list(struct random *random, const struct recipe *recipe, enum part part)
{
    slice_list list = {0};
    if (random_below(random, 8) >= recipe->eighths[part])
        return list;
    ARENA_ARRAY(&arena, list, recipe->max_items);
    for (unsigned count = 1 + random_below(random, recipe->max_items); count > 0; count--)
        list.items[list.count++] = part == PATHS ? random_path(random) : random_word(random, part);
    return list;
}

static parameter_list parameters_of(slice_list pairs)
{
    parameter_list list;
    ARENA_ARRAY(&arena, list, pairs.count);
    ARRAY_EACH (pair, pairs) {
        struct slice name = slice_split(pair, '=');
        list.items[list.count++] = (struct parameter){name, *pair};
    }
    return list;
}

static struct rule random_rule(struct random *random, const struct recipe *recipe)
{
    slice_list parts[PARTS];
    for (enum part part = 0; part < PARTS; part++)
        parts[part] = random_list(random, recipe, part);
    struct rule rule = {.hosts = parts[HOSTS],
                        .paths = parts[PATHS],
                        .server_names = parts[SERVER_NAMES],
                        .methods = parts[METHODS],
                        .headers = parameters_of(parts[HEADERS]),
                        .query = parameters_of(parts[QUERY])};
    ARENA_ARRAY(&arena, rule.clients, parts[CLIENTS].count);
    ARRAY_EACH (client, parts[CLIENTS])
        HOLDS(network_parse(*client, &rule.clients.items[rule.clients.count++]));
    networks_normalise(&rule.clients);
    if (parts[REGEX].count > 0)
        rule.path_regex.text = arena_copy(&arena, parts[REGEX].items[0]);
    return rule;
}

TEST_TIMES(the_index_names_the_same_shadow_as_comparing_every_pair_of_rules, 4)
{
    static const unsigned eighths[] = {0, 0, 0, 4, 7, 8, 8, 8};
    static const unsigned max_items[] = {1, 2, 3, 10};
    struct random random = {_i + 1};
    unsigned outcomes[2] = {0};
    for (int round = 0; round < 150 && MIN(outcomes[false], outcomes[true]) <= 1000; round++) {
        struct recipe recipe = {.max_items = max_items[_i]};
        for (enum part part = 0; part < PARTS; part++)
            recipe.eighths[part] = ONE_OF(&random, eighths);
        struct rule rules[MAX_RULES];
        struct shadow_index *index = shadow_index_create(&arena);
        for (size_t i = 0; i < MAX_RULES; i++) {
            rules[i] = random_rule(&random, &recipe);
            shadow_index_add(index, &rules[i]);
            struct shadow shadow = shadow_of_latest(index);
            struct shadow expected = plain_shadow(rules, i, &rules[i]);
            HOLDS(shadow.first == expected.first && shadow.last == expected.last);
            HOLDS(rule_matches_everything(&rules[i]) ==
                  (plain_shadow(&rules[i], 1, &(struct rule){0}).last == 0));
            is_hidden[i] = expected.last != ROUTE_NONE;
            outcomes[shadow.last == ROUTE_NONE]++;
        }
        arena_free(&arena);
    }
    ck_assert_uint_gt(outcomes[false], 1000);
    ck_assert_uint_gt(outcomes[true], 1000);
}

static const char *const regex_items[] = {"/",   "/",    "a",   "b",   "\\.",   ".*",   "(.*)",
                                          "?",   "*",    "|",   "$",   "(a|b)", "[(]",  "(?<n>.*)",
                                          "\\E", "(?i)", "{0}", "\\(", "(?#()", "(?!b)"};

/* Returns a pattern that compiles. */
static struct regex_pattern random_regex(struct random *random)
{
    for (;;) {
        struct slice text = slice_of(random_below(random, 4) > 0 ? "^" : "");
        text = ARENA_JOIN(&arena, text, slice_of(random_below(random, 2) ? "/" : ""));
        for (unsigned count = random_below(random, 5); count > 0; count--)
            text = ARENA_JOIN(
                &arena, text,
                slice_of(regex_items[random_below(random, 2)
                                         ? random_below(random, 4)
                                         : random_below(random, LENGTH_OF(regex_items))]));
        struct text error = {0};
        struct regex_pattern regex = {text.data, regex_compile(text.data, &arena, &error)};
        text_free(&error);
        if (regex.compiled)
            return regex;
    }
}

/* The number written in the digits of "/ab", shortest texts first. */
static struct slice nth_text(unsigned number)
{
    struct slice text = slice_of("");
    for (; number > 0; number = (number - 1) / 3)
        text = ARENA_JOIN(&arena, text, {&"/ab"[(number - 1) % 3], 1});
    return text;
}

static bool regex_takes(const struct regex_pattern *regex, struct slice subject)
{
    return regex_match(regex->compiled, subject, &(struct routing_work){0}) == REGEX_MATCH;
}

TEST(the_literal_start_of_a_regex_is_never_wrong)
{
    struct random random = {1};
    for (int round = 0; round < 2000; round++) {
        struct regex_pattern regex = random_regex(&random);
        struct literal_start start = regex_literal_start(regex.text, &arena);
        for (unsigned number = 0; number < 121; number++) {
            struct slice subject = nth_text(number);
            bool has_start = slice_starts_with(subject, start.text.data);
            bool is_wrong = regex_takes(&regex, subject)
                                ? (start.is_needed && !has_start) ||
                                      (start.is_whole && !slice_equal(subject, start.text))
                                : start.is_enough && has_start;
            if (is_wrong)
                ck_abort_msg("%s on '%s'", regex.text, subject.data);
        }
        arena_free(&arena);
    }
}

static bool rule_takes(const struct rule *rule, struct slice path)
{
    bool has_path = rule->paths.count == 0;
    ARRAY_EACH (pattern, rule->paths)
        has_path |= pattern_matches(*pattern, path);
    return has_path && (!rule->path_regex.text || regex_takes(&rule->path_regex, path));
}

TEST(a_rule_that_regexes_are_said_to_hide_gets_no_request)
{
    static struct slice patterns[] = {
        SLICE("/a"),   SLICE("/a/"),     SLICE("/a/**"), SLICE("/a/*"), SLICE("/ab"),
        SLICE("/*/b"), SLICE("/a/b/**"), SLICE("/**/a"), SLICE("/b/a"), SLICE("/")};
    struct random random = {1};
    unsigned hidden = 0;
    for (int round = 0; round < 1500; round++) {
        struct rule rules[3] = {0};
        struct shadow_index *index = shadow_index_create(&arena);
        for (size_t i = 0; i < LENGTH_OF(rules); i++) {
            unsigned kind = random_below(&random, 5);
            if (kind < 3)
                rules[i].paths =
                    (slice_list){&patterns[random_below(&random, LENGTH_OF(patterns) - 1)],
                                 1 + random_below(&random, 2)};
            if (kind >= 2)
                rules[i].path_regex = random_regex(&random);
            if (shadow_index_add(index, &rules[i]) == ROUTE_NONE)
                continue;
            hidden++;
            for (unsigned number = 0; number < 121; number++) {
                struct slice path = ARENA_JOIN(&arena, SLICE("/"), nth_text(number));
                HOLDS(!rule_takes(&rules[i], path) || rule_takes(&rules[0], path) ||
                      (i == 2 && rule_takes(&rules[1], path)));
            }
        }
        arena_free(&arena);
    }
    ck_assert_uint_gt(hidden, 500);
}
