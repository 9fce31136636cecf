/* Each thing that a rule asks for, such as a host, a path segment or a header with its value, is a
 * key. Rules are stored in a trie of keys: the host, then the segments of the path, then the other
 * conditions. The search for a new rule follows only the keys that the new rule implies, so it is
 * compared with a few earlier rules and not with all of them.
 *
 * Several rules may hide one between them. So a rule that is not covered whole is split into parts,
 * with one item of each of its lists, and each part is sought by itself. */
#include "route/shadow.h"

#include <stdlib.h>

#include "route/case.h"
#include "route/literal_start.h"
#include "route/path.h"

/* Once a node holds this many rules, later rules go below it, by their next condition. */
#define RULES_PER_NODE 2

/* A rule is stored once for each combination of the items of its lists. A list that would bring
 * the combinations to over this many for each item of the rule is left out of the trie. */
#define MAX_COMBINATIONS_PER_ITEM 16

/* A list is not split if the rule would then have more parts, or more parts times hosts times
 * paths, than these. */
#define MAX_PARTS 64
#define MAX_SEARCHES 100000

/* No key leads to the regexes that a rule implies, so they are tried one by one. These bound that
 * work: for each part, and for the whole index. */
#define MAX_REGEXES_COMPARED 200
#define MAX_REGEXES_IMPLIED 8
#define MAX_REGEX_RUNS 20000

#define ADDRESS_BITS 128

enum key_type {
    BY_CLIENT,
    BY_SERVER_NAME,
    BY_METHOD,
    LIST_TYPES, /* the types above are lists, of which a request must meet any one item */
    BY_HOST = LIST_TYPES,
    BY_SEGMENT,
    BY_REGEX,
    BY_HEADER,
    BY_QUERY,
    BY_COOKIE,
    BY_HEADER_REGEX,
    BY_COOKIE_REGEX,
};

/* Equal keys are one object. */
struct key {
    struct slice text;
    size_t uses;    /* by the rules in the trie */
    bool is_listed; /* among the index's regexes */
};

typedef ARRAY_OF(struct key *) key_list;

/* A rule in the trie. Each of its lists of keys is sorted. */
struct stored_rule {
    const struct rule *rule;
    size_t number;
    key_list required; /* its regexes, headers, cookies and query parameters */
    key_list lists[LIST_TYPES];
    size_t compared_with; /* the number of the part for which `covers` was computed */
    bool covers;
};

struct rule_link {
    struct rule_link *next;
    struct stored_rule *stored;
};

struct trie_edge {
    const struct shadow_node *parent;
    const struct key *key;
};

struct shadow_node {
    struct trie_edge edge;
    size_t first_number; /* of the earliest rule at this node or below it */
    size_t visited_in;   /* the latest search that came here */
    struct rule_link *first;
    struct rule_link *last;
    size_t count;
};

/* A regex of some rule in the trie. */
struct stored_regex {
    struct key *key;
    enum key_type type;
    struct slice name; /* of its header or cookie */
    const struct regex *compiled;
    struct literal_start start;
};

struct shadow_index {
    struct arena *arena;
    struct table keys;  /* by their text */
    struct table nodes; /* by their edge */
    struct text key_text;
    const struct key *any_host;
    const struct key *any_segment;
    const struct key *any_segments;
    bool has_prefix_length[ADDRESS_BITS + 1];
    size_t rule_count;
    size_t part_count;
    size_t search_count;
    struct stored_regex regexes[MAX_REGEXES_COMPARED];
    size_t regex_count;
    size_t regex_runs;
    struct shadow shadow; /* of the latest rule */
};

/* The search for a rule that covers a part of a new rule. It lists the keys that the part implies,
 * but only those that some stored rule has. */
struct search {
    struct shadow_index *index;
    struct arena scratch;
    const struct rule *rule;
    key_list required;                    /* sorted */
    ARRAY_OF(key_list) items[LIST_TYPES]; /* for each item of each list */
    /* The keys of one item of each list, and then `required`. */
    key_list followed[LIST_TYPES + 1];
    size_t best;
};

static void free_index(void *object)
{
    struct shadow_index *index = object;
    table_free(&index->keys);
    table_free(&index->nodes);
    text_free(&index->key_text);
}

static struct key *find_key(struct shadow_index *index, enum key_type type, struct slice name,
                            struct slice value)
{
    struct text *text = &index->key_text;
    text_clear(text);
    text_add_repeated(text, (char)type, 1);
    text_add(text, name);
    text_add_repeated(text, '\0', 1);
    text_add(text, value);
    index->arena->failed |= text->failed;
    return table_get(&index->keys, text_slice(text));
}

/* NULL if memory ran out. */
static struct key *add_key(struct shadow_index *index, enum key_type type, struct slice name,
                           struct slice value)
{
    struct key *key = find_key(index, type, name, value);
    if (key || !(key = arena_take(index->arena, sizeof *key)))
        return key;
    *key = (struct key){ARENA_JOIN(index->arena, text_slice(&index->key_text)), .uses = 0};
    index->arena->failed |= !table_put(&index->keys, key->text, key);
    return key;
}

struct shadow_index *shadow_index_create(struct arena *arena)
{
    struct shadow_index *index =
        arena_adopt(arena, arena_allocate(arena, 1, sizeof *index), free_index);
    if (!index)
        return NULL;
    index->arena = arena;
    index->any_host = add_key(index, BY_HOST, slice_of(""), slice_of(""));
    index->any_segment = add_key(index, BY_SEGMENT, slice_of("*"), slice_of(""));
    index->any_segments = add_key(index, BY_SEGMENT, slice_of("**"), slice_of(""));
    return arena->failed ? NULL : index;
}

static int by_text(const void *left, const void *right)
{
    struct slice a = (*(struct key *const *)left)->text;
    struct slice b = (*(struct key *const *)right)->text;
    int order = memcmp(a.data, b.data, MIN(a.length, b.length));
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

static key_list new_keys(struct arena *arena, size_t capacity)
{
    return (key_list){arena_allocate(arena, capacity, sizeof(struct key *)), 0};
}

static void push_key(key_list *keys, struct key *key)
{
    if (key && keys->items)
        keys->items[keys->count++] = key;
}

static void sort_keys(key_list *keys)
{
    if (keys->count > 1)
        qsort(keys->items, keys->count, sizeof(struct key *), by_text);
}

static bool has_key(const key_list *sorted, struct key *const *key)
{
    return sorted->count > 0 &&
           bsearch(key, sorted->items, sorted->count, sizeof(struct key *), by_text);
}

static struct shadow_node *find_node(const struct shadow_index *index,
                                     const struct shadow_node *parent, const struct key *key)
{
    struct trie_edge edge = {parent, key};
    return key ? table_get(&index->nodes, (struct slice){(const char *)&edge, sizeof edge}) : NULL;
}

/* NULL if memory ran out. The parent of a host's node is NULL. */
static struct shadow_node *add_node(struct shadow_index *index, const struct shadow_node *parent,
                                    const struct key *key)
{
    struct shadow_node *node = find_node(index, parent, key);
    if (node || !(node = arena_take(index->arena, sizeof *node)))
        return node;
    *node = (struct shadow_node){{parent, key}, .first_number = index->rule_count};
    struct slice edge = {(const char *)&node->edge, sizeof node->edge};
    index->arena->failed |= !table_put(&index->nodes, edge, node);
    return node;
}

/* The first `length` bits of an address, as the text of a key. */
struct prefix {
    unsigned char length;
    unsigned char bytes[ADDRESS_BITS / 8];
};

static struct prefix prefix_of(const struct ip *ip, unsigned length)
{
    struct prefix prefix = {.length = (unsigned char)length};
    memcpy(prefix.bytes, &ip->bits, length / 8);
    if (length % 8 > 0)
        prefix.bytes[length / 8] = ip->bits.s6_addr[length / 8] & (0xff00 >> length % 8);
    return prefix;
}

static struct slice prefix_text(const struct prefix *prefix)
{
    return (struct slice){(const char *)prefix, sizeof *prefix};
}

static unsigned prefix_length(const struct network *network)
{
    for (unsigned i = 0; i < ADDRESS_BITS / 8; i++) {
        unsigned difference = network->first.bits.s6_addr[i] ^ network->last.bits.s6_addr[i];
        if (difference != 0)
            return 8 * i + __builtin_clz(difference << 24);
    }
    return ADDRESS_BITS;
}

/* The keys of the stored networks that may contain `network`. */
static key_list keys_for_network(struct search *search, const struct network *network)
{
    struct shadow_index *index = search->index;
    struct key *found[ADDRESS_BITS + 1];
    key_list keys = {found, 0};
    for (unsigned length = 0; length <= ADDRESS_BITS; length++) {
        if (!index->has_prefix_length[length])
            continue;
        struct prefix prefix = prefix_of(&network->first, length);
        push_key(&keys, find_key(index, BY_CLIENT, prefix_text(&prefix), slice_of("")));
    }
    key_list kept = new_keys(&search->scratch, keys.count);
    ARRAY_EACH (key, keys)
        push_key(&kept, *key);
    return kept;
}

/* The key of a wildcard is its suffix, from the dot on. */
static struct slice without_star(struct slice name)
{
    return slice_from(name, slice_starts_with(name, "*"));
}

/* The keys of a host or server name, and of the wildcards above it. */
static key_list keys_for_name(struct search *search, enum key_type type, struct slice name)
{
    size_t dots = 0;
    for (size_t i = 0; i < name.length; i++)
        dots += name.data[i] == '.';
    key_list keys = new_keys(&search->scratch, dots + 1);
    for (size_t i = 0; i < name.length; i++) {
        if (i == 0 ? name.data[i] != '.' : name.data[i] == '.')
            push_key(&keys, find_key(search->index, type, slice_from(name, i), slice_of("")));
    }
    return keys;
}

static size_t list_length(const struct rule *rule, enum key_type type)
{
    return type == BY_CLIENT        ? rule->clients.count
           : type == BY_SERVER_NAME ? rule->server_names.count
                                    : rule->methods.count;
}

static key_list keys_for_item(struct search *search, enum key_type type, size_t item)
{
    const struct rule *rule = search->rule;
    if (type == BY_CLIENT)
        return keys_for_network(search, &rule->clients.items[item]);
    if (type == BY_SERVER_NAME)
        return keys_for_name(search, type, rule->server_names.items[item]);
    key_list keys = new_keys(&search->scratch, 1);
    push_key(&keys, find_key(search->index, type, rule->methods.items[item], slice_of("")));
    return keys;
}

/* A rule that covers a list covers every item of it, so it is enough to follow the rarest item. */
static void find_list_keys(struct search *search, enum key_type type)
{
    size_t length = list_length(search->rule, type);
    size_t fewest_uses = SIZE_MAX;
    if (length == 0 || !ARENA_ARRAY(&search->scratch, search->items[type], length))
        return;
    for (size_t i = 0; i < length; i++) {
        key_list keys = keys_for_item(search, type, i);
        search->items[type].items[search->items[type].count++] = keys;
        size_t uses = 0;
        ARRAY_EACH (key, keys)
            uses += (*key)->uses;
        if (uses < fewest_uses) {
            fewest_uses = uses;
            search->followed[type] = keys;
        }
    }
}

static size_t count_required(const struct rule *rule)
{
    return rule_regex_count(rule) + rule->headers.count + rule->query.count + rule->cookies.count;
}

/* Whether the regex matches every subject that is as `known` says. */
static bool is_implied_by(struct shadow_index *index, const struct stored_regex *regex,
                          struct literal_start known)
{
    struct slice start = regex->start.text;
    bool has_start = known.text.length >= start.length && literal_starts_agree(known.text, start);
    if (has_start && regex->start.is_enough)
        return true;
    if (!known.is_whole || (regex->start.is_needed && !has_start) ||
        index->regex_runs == MAX_REGEX_RUNS)
        return false;
    index->regex_runs++;
    return regex_match(regex->compiled, known.text, &(struct routing_work){0}) == REGEX_MATCH;
}

/* Only OPTIONS * has a path without a slash, which counts only for a rule that names that method.
 */
static struct literal_start known_of_path(struct search *search)
{
    const struct rule *rule = search->rule;
    struct literal_start known = {SLICE(""), .is_needed = true};
    if (rule->paths.count == 1)
        known = path_literal_start(rule->paths.items[0]);
    if (rule->path_regex.text && !known.is_whole) {
        struct literal_start own = regex_literal_start(rule->path_regex.text, &search->scratch);
        known =
            own.is_needed && (own.is_whole || own.text.length > known.text.length) ? own : known;
    }
    bool names_options = false;
    ARRAY_EACH (method, rule->methods)
        names_options |= slice_is(*method, "OPTIONS");
    if (known.text.length == 0 && !known.is_whole && !names_options)
        known.text = slice_of("/");
    return known;
}

/* Upgrade matches in any case, so its value is not known. */
static bool is_implied_by_field(struct shadow_index *index, const struct stored_regex *regex,
                                const struct rule *rule)
{
    bool is_header = regex->type == BY_HEADER_REGEX;
    bool (*is_same)(struct slice, struct slice) = is_header ? slice_equal_any_case : slice_equal;
    struct literal_start anything = {SLICE(""), .is_needed = true};
    ARRAY_EACH (field, *(is_header ? &rule->headers : &rule->cookies)) {
        bool is_known = !slice_is(field->value, "*") && !slice_is_any_case(field->name, "upgrade");
        struct literal_start value = {field->value, .is_needed = true, .is_whole = true};
        if (is_same(field->name, regex->name) &&
            is_implied_by(index, regex, is_known ? value : anything))
            return true;
    }
    ARRAY_EACH (field, *(is_header ? &rule->header_regexes : &rule->cookie_regexes)) {
        if (is_same(field->name, regex->name) && is_implied_by(index, regex, anything))
            return true;
    }
    return false;
}

static void find_implied_regexes(struct search *search, key_list *keys)
{
    struct shadow_index *index = search->index;
    if (index->regex_count == 0)
        return;
    struct literal_start path = known_of_path(search);
    size_t end = keys->count + MAX_REGEXES_IMPLIED;
    for (size_t i = 0; i < index->regex_count && keys->count < end; i++) {
        const struct stored_regex *regex = &index->regexes[i];
        if (regex->type == BY_REGEX ? is_implied_by(index, regex, path)
                                    : is_implied_by_field(index, regex, search->rule))
            push_key(keys, regex->key);
    }
}

static void find_required_keys(struct search *search)
{
    struct shadow_index *index = search->index;
    const struct rule *rule = search->rule;
    key_list keys = new_keys(&search->scratch, 1 + 2 * count_required(rule) + MAX_REGEXES_IMPLIED);
    if (rule->path_regex.text)
        push_key(&keys, find_key(index, BY_REGEX, slice_of(rule->path_regex.text), slice_of("")));
    ARRAY_EACH (header, rule->headers) {
        struct slice name = case_fold_ascii(header->name, &search->scratch);
        push_key(&keys, find_key(index, BY_HEADER, name, header->value));
        push_key(&keys, find_key(index, BY_HEADER, name, slice_of("*")));
    }
    ARRAY_EACH (parameter, rule->query) {
        push_key(&keys, find_key(index, BY_QUERY, parameter->name, parameter->value));
        push_key(&keys, find_key(index, BY_QUERY, parameter->name, slice_of("*")));
    }
    ARRAY_EACH (cookie, rule->cookies) {
        push_key(&keys, find_key(index, BY_COOKIE, cookie->name, cookie->value));
        push_key(&keys, find_key(index, BY_COOKIE, cookie->name, slice_of("*")));
    }
    ARRAY_EACH (header, rule->header_regexes) {
        struct slice name = case_fold_ascii(header->name, &search->scratch);
        push_key(&keys, find_key(index, BY_HEADER_REGEX, name, slice_of(header->regex.text)));
        push_key(&keys, find_key(index, BY_HEADER, name, slice_of("*")));
    }
    ARRAY_EACH (cookie, rule->cookie_regexes) {
        push_key(&keys,
                 find_key(index, BY_COOKIE_REGEX, cookie->name, slice_of(cookie->regex.text)));
        push_key(&keys, find_key(index, BY_COOKIE, cookie->name, slice_of("*")));
    }
    find_implied_regexes(search, &keys);
    sort_keys(&keys);
    search->required = search->followed[LIST_TYPES] = keys;
}

static bool covers_item(const struct stored_rule *stored, const struct search *search,
                        enum key_type type, size_t item)
{
    if (type == BY_CLIENT) /* a prefix alone does not tell IPv4, IPv6 and Unix clients apart */
        return networks_cover(&stored->rule->clients, &search->rule->clients.items[item]);
    ARRAY_EACH (key, search->items[type].items[item]) {
        if (has_key(&stored->lists[type], key))
            return true;
    }
    return false;
}

/* Whether the stored rule allows all that the new one does, apart from hosts and paths. */
static bool covers_conditions(const struct stored_rule *stored, const struct search *search)
{
    ARRAY_EACH (key, stored->required) {
        if (!has_key(&search->required, key))
            return false;
    }
    for (enum key_type type = 0; type < LIST_TYPES; type++) {
        if (stored->lists[type].count == 0)
            continue;
        if (search->items[type].count == 0)
            return false;
        for (size_t i = 0; i < search->items[type].count; i++) {
            if (!covers_item(stored, search, type, i))
                return false;
        }
    }
    return true;
}

/* Marks the node as visited. Returns false if the node is missing, was already visited, or leads to
 * no rule earlier than the best so far. */
static bool enter(struct search *search, struct shadow_node *node)
{
    size_t number = search->index->search_count;
    if (!node || node->visited_in == number || node->first_number >= search->best)
        return false;
    node->visited_in = number;
    return true;
}

static void search_conditions(struct search *search, const struct shadow_node *node)
{
    struct shadow_index *index = search->index;
    for (const struct rule_link *link = node->first; link && link->stored->number < search->best;
         link = link->next) {
        struct stored_rule *stored = link->stored;
        if (stored->compared_with != index->part_count)
            stored->covers = covers_conditions(stored, search);
        stored->compared_with = index->part_count;
        if (stored->covers)
            search->best = stored->number;
    }
    for (size_t i = 0; node->count >= RULES_PER_NODE && i < LENGTH_OF(search->followed); i++) {
        ARRAY_EACH (key, search->followed[i]) {
            struct shadow_node *child = find_node(index, node, *key);
            if (enter(search, child))
                search_conditions(search, child);
        }
    }
}

/* `rest` is what remains of the new rule's pattern. The node of a ** is entered only once, with the
 * longest `rest` that reaches it, and tries every shorter one itself. */
static void search_path(struct search *search, const struct shadow_node *node, struct slice rest)
{
    struct shadow_index *index = search->index;
    if (!node || node->first_number >= search->best)
        return;
    struct shadow_node *below = find_node(index, node, index->any_segments);
    if (enter(search, below)) {
        struct slice tail = rest;
        for (; tail.length > 0; path_take_segment(&tail))
            search_path(search, below, tail);
        search_path(search, below, tail);
    }
    if (rest.length == 0) {
        search_conditions(search, node);
        return;
    }
    struct slice segment = path_take_segment(&rest);
    const struct key *key = find_key(index, BY_SEGMENT, segment, slice_of(""));
    if (key == index->any_segments)
        return;
    if (segment.length > 0 && key != index->any_segment)
        search_path(search, find_node(index, node, index->any_segment), rest);
    search_path(search, find_node(index, node, key), rest);
}

/* A pattern for every path that the regex can match. */
static struct slice pattern_around(const char *regex, struct arena *arena)
{
    struct literal_start start = regex_literal_start(regex, arena);
    if (!start.is_needed || !slice_starts_with(start.text, "/"))
        return slice_of("/**");
    const char *last_slash = memrchr(start.text.data, '/', start.text.length);
    return start.is_whole
               ? start.text
               : ARENA_JOIN(arena, slice_between(start.text.data, last_slash), SLICE("/**"));
}

/* Returns whether the part is covered, and adds the rules that cover it to `shadow`. */
static bool find_shadow(struct search *search, struct shadow *shadow)
{
    struct shadow_index *index = search->index;
    const struct rule *rule = search->rule;
    slice_list hosts = rule_hosts(rule);
    slice_list paths = rule_paths(rule);
    struct slice of_regex;
    if (rule->paths.count == 0 && rule->path_regex.text) {
        of_regex = pattern_around(rule->path_regex.text, &search->scratch);
        paths.items = &of_regex;
    }
    index->part_count++;
    find_required_keys(search);
    for (enum key_type type = 0; type < LIST_TYPES; type++)
        find_list_keys(search, type);
    ARRAY_EACH (host, hosts) {
        key_list host_keys = keys_for_name(search, BY_HOST, *host);
        ARRAY_EACH (path, paths) {
            index->search_count++;
            search->best = ROUTE_NONE;
            search_path(search, find_node(index, NULL, index->any_host), *path);
            ARRAY_EACH (key, host_keys)
                search_path(search, find_node(index, NULL, *key), *path);
            if (search->best == ROUTE_NONE)
                return false;
            shadow->first = MIN(shadow->first, search->best);
            shadow->last = MAX(shadow->last, search->best);
        }
    }
    return true;
}

/* Which part of a rule is being made. */
struct splitter {
    size_t number; /* what is left of it for the lists to come */
    size_t parts;  /* that the lists so far have made */
    size_t max_parts;
};

/* Narrows a list to its item for this part, unless that would make too many parts. */
static void *split_list(struct splitter *splitter, void *items, size_t *count, size_t size)
{
    if (*count < 2 || splitter->parts * *count > splitter->max_parts)
        return items;
    size_t item = splitter->number % *count;
    splitter->number /= *count;
    splitter->parts *= *count;
    *count = 1;
    return (char *)items + item * size;
}

#define SPLIT(splitter, list) \
    ((list).items = split_list(splitter, (list).items, &(list).count, sizeof *(list).items))

static bool is_covered(struct shadow_index *index, const struct rule *part, struct shadow *shadow)
{
    struct search search = {index, .rule = part};
    bool has_shadow = find_shadow(&search, shadow);
    index->arena->failed |= search.scratch.failed;
    arena_free(&search.scratch);
    return has_shadow;
}

/* Returns false if the rule has only one part. */
static bool are_parts_covered(struct shadow_index *index, const struct rule *rule,
                              struct shadow *shadow)
{
    size_t pairs = rule_hosts(rule).count * rule_paths(rule).count;
    *shadow = (struct shadow){.first = ROUTE_NONE, .last = 0};
    for (size_t number = 0, parts = 1; number < parts; number++) {
        struct splitter splitter = {number, 1, MIN(MAX_PARTS, MAX_SEARCHES / pairs)};
        struct rule part = *rule;
        SPLIT(&splitter, part.methods);
        SPLIT(&splitter, part.server_names);
        SPLIT(&splitter, part.clients);
        if (index->regex_count > 0) /* otherwise each path has its own search in any case */
            SPLIT(&splitter, part.paths);
        parts = splitter.parts;
        if (parts == 1 || !is_covered(index, &part, shadow))
            return false;
    }
    return true;
}

static struct key *add_item_key(struct shadow_index *index, const struct rule *rule,
                                enum key_type type, size_t item)
{
    if (type == BY_METHOD)
        return add_key(index, type, rule->methods.items[item], slice_of(""));
    if (type == BY_SERVER_NAME)
        return add_key(index, type, without_star(rule->server_names.items[item]), slice_of(""));
    const struct network *network = &rule->clients.items[item];
    struct prefix prefix = prefix_of(&network->first, prefix_length(network));
    index->has_prefix_length[prefix.length] = true;
    return add_key(index, type, prefix_text(&prefix), slice_of(""));
}

static struct key *add_regex_key(struct shadow_index *index, enum key_type type, struct slice name,
                                 const struct regex_pattern *regex)
{
    struct key *key = type == BY_REGEX ? add_key(index, type, slice_of(regex->text), slice_of(""))
                                       : add_key(index, type, name, slice_of(regex->text));
    if (key && !key->is_listed && regex->compiled && index->regex_count < MAX_REGEXES_COMPARED) {
        key->is_listed = true;
        index->regexes[index->regex_count++] = (struct stored_regex){
            key, type, name, regex->compiled, regex_literal_start(regex->text, index->arena)};
    }
    return key;
}

static void add_keys(struct shadow_index *index, struct stored_rule *stored)
{
    const struct rule *rule = stored->rule;
    key_list *required = &stored->required;
    *required = new_keys(index->arena, 1 + count_required(rule));
    if (rule->path_regex.text)
        push_key(required, add_regex_key(index, BY_REGEX, slice_of(""), &rule->path_regex));
    ARRAY_EACH (header, rule->headers) {
        struct slice name = case_fold_ascii(header->name, index->arena);
        push_key(required, add_key(index, BY_HEADER, name, header->value));
    }
    ARRAY_EACH (parameter, rule->query)
        push_key(required, add_key(index, BY_QUERY, parameter->name, parameter->value));
    ARRAY_EACH (cookie, rule->cookies)
        push_key(required, add_key(index, BY_COOKIE, cookie->name, cookie->value));
    ARRAY_EACH (header, rule->header_regexes) {
        struct slice name = case_fold_ascii(header->name, index->arena);
        push_key(required, add_regex_key(index, BY_HEADER_REGEX, name, &header->regex));
    }
    ARRAY_EACH (cookie, rule->cookie_regexes)
        push_key(required, add_regex_key(index, BY_COOKIE_REGEX, cookie->name, &cookie->regex));
    sort_keys(required);
    for (enum key_type type = 0; type < LIST_TYPES; type++) {
        key_list *list = &stored->lists[type];
        *list = new_keys(index->arena, list_length(rule, type));
        for (size_t i = 0; i < list_length(rule, type); i++)
            push_key(list, add_item_key(index, rule, type, i));
        ARRAY_EACH (key, *list)
            (*key)->uses++;
        sort_keys(list);
    }
}

static size_t uses_of_rarest(const key_list *keys)
{
    size_t uses = SIZE_MAX;
    ARRAY_EACH (key, *keys)
        uses = MIN(uses, (*key)->uses);
    return uses;
}

static int by_rarity(const void *left, const void *right)
{
    size_t a = uses_of_rarest(left);
    size_t b = uses_of_rarest(right);
    return (a > b) - (a < b);
}

/* The levels of the trie below a rule's path. The rule goes under each key of a level. */
typedef ARRAY_OF(key_list) level_list;

static level_list choose_levels(const struct stored_rule *stored, struct arena *scratch)
{
    level_list levels;
    if (!ARENA_ARRAY(scratch, levels, stored->required.count + LIST_TYPES))
        return levels;
    ARRAY_EACH (key, stored->required)
        levels.items[levels.count++] = (key_list){key, 1};
    size_t hosts = rule_hosts(stored->rule).count;
    size_t paths = rule_paths(stored->rule).count;
    size_t items = hosts + paths;
    key_list lists[LIST_TYPES];
    for (size_t i = 0; i < LIST_TYPES; i++) {
        lists[i] = stored->lists[i];
        items += lists[i].count;
    }
    qsort(lists, LIST_TYPES, sizeof lists[0], by_rarity);
    size_t combinations = hosts * paths;
    for (size_t i = 0; i < LIST_TYPES && lists[i].count > 0; i++) {
        if (lists[i].count > 1 && combinations * lists[i].count > MAX_COMBINATIONS_PER_ITEM * items)
            continue;
        combinations *= lists[i].count;
        levels.items[levels.count++] = lists[i];
    }
    return levels;
}

static void store_below(struct shadow_index *index, struct shadow_node *node,
                        struct stored_rule *stored, level_list levels)
{
    if (!node)
        return;
    if (node->count >= RULES_PER_NODE && levels.count > 0) {
        level_list lower = {levels.items + 1, levels.count - 1};
        ARRAY_EACH (key, levels.items[0])
            store_below(index, add_node(index, node, *key), stored, lower);
        return;
    }
    struct rule_link *link = arena_take(index->arena, sizeof *link);
    if (!link)
        return;
    *link = (struct rule_link){NULL, stored};
    *(node->last ? &node->last->next : &node->first) = link;
    node->last = link;
    node->count++;
}

static void store(struct shadow_index *index, const struct rule *rule, struct arena *scratch)
{
    struct stored_rule *stored = arena_take(index->arena, sizeof *stored);
    if (!stored)
        return;
    *stored = (struct stored_rule){rule, index->rule_count, .compared_with = index->part_count};
    add_keys(index, stored);
    level_list levels = choose_levels(stored, scratch);
    slice_list hosts = rule_hosts(rule);
    slice_list paths = rule_paths(rule);
    ARRAY_EACH (host, hosts) {
        const struct key *host_key = add_key(index, BY_HOST, without_star(*host), slice_of(""));
        ARRAY_EACH (path, paths) {
            struct shadow_node *node = add_node(index, NULL, host_key);
            for (struct slice rest = *path; node && rest.length > 0;) {
                struct slice segment = path_take_segment(&rest);
                node = add_node(index, node, add_key(index, BY_SEGMENT, segment, slice_of("")));
            }
            store_below(index, node, stored, levels);
        }
    }
}

/* A shadowed rule is not stored, since an earlier rule covers whatever it would cover. */
size_t shadow_index_add(struct shadow_index *index, const struct rule *rule)
{
    struct shadow shadow = {.first = ROUTE_NONE, .last = 0};
    bool is_shadowed = is_covered(index, rule, &shadow) || are_parts_covered(index, rule, &shadow);
    struct arena scratch = {0};
    if (!is_shadowed)
        store(index, rule, &scratch);
    index->rule_count++;
    index->arena->failed |= scratch.failed;
    arena_free(&scratch);
    index->shadow =
        is_shadowed && !index->arena->failed ? shadow : (struct shadow){ROUTE_NONE, ROUTE_NONE};
    return index->shadow.last;
}

struct shadow shadow_of_latest(const struct shadow_index *index)
{
    return index->shadow;
}
