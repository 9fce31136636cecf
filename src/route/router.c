#include "route/router.h"

#include "route/case.h"
#include "route/path.h"

#define WORK_ALLOWED_PER_REGEX (40 * WORK_PER_STEP)
#define WORK_PER_RULE (2 * WORK_PER_STEP) /* checking a rule's conditions, or a filter */

/* The extra budget for each shortlisted regex that has no trigrams. Such a regex runs for every
 * reading, and twice even for a plain path. */
#define WORK_ALLOWED_FOR_READINGS (300 * WORK_PER_STEP)

/* The path's trigrams are computed only once a request has spent this much work, or is routed again
 * for another reading. */
#define WORK_BEFORE_TRIGRAMS (MAX_ROUTING_WORK / 2)

#define MIN_ENTRIES_TO_SHORTLIST 8

/* A pattern with capitals has two entries: as it is written, and folded. */
enum spelling {
    AS_WRITTEN = 1 << 0,
    FOLDED = 1 << 1,
};

struct entry {
    struct entry *next;
    size_t index;
    unsigned spellings;
    struct required_trigrams trigrams; /* of `tail` and of the rule's regex */
    const struct rule *rule;
    struct slice tail; /* the pattern from its first ** on; the trie holds the part before */
};

struct entries {
    struct entry *first;
    struct entry *last;
    size_t count;
};

struct trie_node {
    struct table by_segment;
    struct trie_node *any_segment;
    struct entries ending;     /* patterns that end here */
    struct entries continuing; /* patterns whose tail starts here */
};

struct router {
    struct arena *arena;
    size_t count;
    struct trie_node *for_any_host;
    struct table by_host; /* a wildcard's key is its suffix, from the dot on */
    bool has_wildcards;
    bool has_capitals;
    bool has_path_regex;
    size_t regex_count;
};

static void free_table(void *table)
{
    table_free(table);
}

static struct trie_node *new_node(struct router *router)
{
    return arena_allocate(router->arena, 1, sizeof(struct trie_node));
}

static struct trie_node *find_or_add_node(struct router *router, struct table *table,
                                          struct slice key)
{
    struct trie_node *node = table_get(table, key);
    if (node)
        return node;
    if (table->capacity == 0 && !arena_adopt(router->arena, table, free_table))
        return NULL;
    node = new_node(router);
    router->arena->failed |= node && !table_put(table, key, node);
    return router->arena->failed ? NULL : node;
}

struct router *router_create(struct arena *arena)
{
    struct router *router = arena_allocate(arena, 1, sizeof *router);
    if (!router)
        return NULL;
    router->arena = arena;
    router->for_any_host = new_node(router);
    return router->for_any_host ? router : NULL;
}

static void append(struct entries *entries, const struct entry *entry, struct arena *arena)
{
    struct entry *kept = arena_take(arena, sizeof *kept);
    if (!kept)
        return;
    *kept = *entry;
    kept->next = NULL;
    *(entries->last ? &entries->last->next : &entries->first) = kept;
    entries->last = kept;
    entries->count++;
}

static void add_pattern(struct router *router, struct trie_node *node, struct entry entry)
{
    while (node && entry.tail.length > 0) {
        struct slice rest = entry.tail;
        struct slice segment = path_take_segment(&rest);
        if (slice_is(segment, "**"))
            break;
        if (slice_is(segment, "*") && !node->any_segment)
            node->any_segment = new_node(router);
        node = slice_is(segment, "*") ? node->any_segment
                                      : find_or_add_node(router, &node->by_segment, segment);
        entry.tail = rest;
    }
    for (struct slice rest = entry.tail; rest.length > 0;) {
        struct slice literal = slice_split(&rest, '*');
        literal.length -= literal.length > 0 && rest.length > 0; /* a ** may match no slash */
        trigrams_require(&entry.trigrams, literal);
    }
    if (node)
        append(entry.tail.length > 0 ? &node->continuing : &node->ending, &entry, router->arena);
}

static void add_spellings(struct router *router, struct trie_node *root, const struct rule *rule,
                          struct slice pattern)
{
    struct entry entry = {NULL, router->count, AS_WRITTEN | FOLDED, .rule = rule, .tail = pattern};
    if (rule->path_regex.compiled)
        entry.trigrams = regex_trigrams(rule->path_regex.compiled);
    struct entry folded = entry;
    folded.tail = case_fold(pattern, router->arena);
    if (!slice_equal(folded.tail, pattern)) {
        router->has_capitals = true;
        entry.spellings = AS_WRITTEN;
        folded.spellings = FOLDED;
        add_pattern(router, root, folded);
    }
    add_pattern(router, root, entry);
}

void router_add(struct router *router, const struct rule *rule)
{
    slice_list hosts = rule_hosts(rule);
    slice_list paths = rule_paths(rule);
    ARRAY_EACH (host, hosts) {
        bool is_wildcard = slice_starts_with(*host, "*");
        router->has_wildcards |= is_wildcard;
        struct trie_node *root =
            host->length == 0
                ? router->for_any_host
                : find_or_add_node(router, &router->by_host, slice_from(*host, is_wildcard));
        ARRAY_EACH (path, paths)
            add_spellings(router, root, rule, *path);
    }
    router->has_path_regex |= rule->path_regex.compiled != NULL;
    router->regex_count += rule_regex_count(rule);
    router->count++;
}

struct search {
    struct request *request;
    const struct route_filter *filter; /* NULL except in router_match_reading */
    enum spelling spelling;
    bool has_trigrams; /* request->trigrams includes this path's */
    struct route_match best;
};

static bool is_ruled_out(struct search *search, const struct entry *entry)
{
    struct request *request = search->request;
    if (entry->trigrams.count == 0)
        return false;
    if (search->filter && search->filter->shortlist)
        return !trigram_set_has_all(&search->filter->shortlist->trigrams, &entry->trigrams);
    if (!search->has_trigrams) {
        if (!search->filter && request->work.spent < WORK_BEFORE_TRIGRAMS)
            return false;
        if (!request->trigrams)
            request->trigrams = arena_allocate(request->arena, 1, sizeof *request->trigrams);
        if (!request->trigrams)
            return false;
        trigram_set_add(request->trigrams, request->path);
        request->work.spent += request->path.length;
        search->has_trigrams = true;
    }
    return !trigram_set_has_all(request->trigrams, &entry->trigrams);
}

static enum regex_result match_entry(struct search *search, const struct entry *entry,
                                     struct slice rest, regex_groups *groups)
{
    if (!(entry->spellings & search->spelling))
        return REGEX_NO_MATCH;
    const struct route_filter *filter = search->filter;
    struct routing_work *work = &search->request->work;
    work->spent += filter != NULL;
    if (is_ruled_out(search, entry))
        return REGEX_NO_MATCH;
    work->spent += filter ? WORK_PER_RULE : 0;
    if (filter && filter->accepts && !filter->accepts(entry->index, filter->context))
        return REGEX_NO_MATCH;
    if (entry->tail.length > strlen("/**")) { /* a shorter tail matches any remainder */
        if (!routing_work_spend(work, 2 * rest.length))
            return REGEX_LIMIT_EXCEEDED;
        if (!pattern_matches(entry->tail, rest))
            return REGEX_NO_MATCH;
    }
    return filter ? rule_allows(entry->rule, search->request, search->spelling == FOLDED)
                  : rule_capture(entry->rule, search->request, groups);
}

static struct slice fold_unicode(struct slice path, struct request *request)
{
    struct slice folded = case_fold_unicode(path, request->arena);
    request->work.spent += (folded.data == path.data ? 1 : 3 * WORK_PER_STEP) * path.length;
    return folded;
}

void shortlist_add_reading(struct shortlist *shortlist, struct slice path, struct request *request)
{
    struct slice folded = fold_unicode(path, request);
    trigram_set_add(&shortlist->trigrams, path);
    if (folded.data != path.data)
        trigram_set_add(&shortlist->trigrams, folded);
}

void shortlist_free(struct shortlist *shortlist)
{
    table_free(&shortlist->lists);
}

/* Returns the entries that the shortlist keeps, which are computed once for each list. If memory
 * runs out, the request's arena is marked as failed. */
static const struct entries *shortlisted(struct search *search, const struct entries *entries)
{
    struct shortlist *shortlist = search->filter->shortlist;
    struct arena *arena = search->request->arena;
    struct slice key = {(const char *)&entries->first, sizeof(void *)}; /* unique to the list */
    struct entries *kept = table_get(&shortlist->lists, key);
    if (kept)
        return kept;
    kept = arena_allocate(arena, 1, sizeof *kept);
    if (!kept || !table_put(&shortlist->lists, key, kept))
        return entries;
    for (const struct entry *entry = entries->first; entry; entry = entry->next) {
        if (!trigram_set_has_all(&shortlist->trigrams, &entry->trigrams) ||
            !shortlist->keeps(entry->index, search->filter->context))
            continue;
        append(kept, entry, arena);
        if (entry->rule->path_regex.compiled && entry->trigrams.count == 0)
            search->request->work.extra += WORK_ALLOWED_FOR_READINGS;
        search->request->work.extra +=
            WORK_ALLOWED_FOR_READINGS *
            (entry->rule->header_regexes.count + entry->rule->cookie_regexes.count);
    }
    search->request->work.spent += entries->count * WORK_PER_RULE;
    return kept;
}

static void try_entries(struct search *search, const struct entries *entries, struct slice rest)
{
    if (entries->count >= MIN_ENTRIES_TO_SHORTLIST && search->filter && search->filter->shortlist)
        entries = shortlisted(search, entries);
    for (const struct entry *entry = entries->first; entry && entry->index < search->best.index;
         entry = entry->next) {
        regex_groups groups = {0};
        enum regex_result result = match_entry(search, entry, rest, &groups);
        if (result != REGEX_NO_MATCH)
            search->best =
                (struct route_match){entry->index, result == REGEX_LIMIT_EXCEEDED, groups};
    }
}

/* Each node is at one depth of the trie, so a search visits it at most once. */
static void descend(struct search *search, const struct trie_node *node, struct slice rest)
{
    while (node) {
        try_entries(search, &node->continuing, rest);
        if (rest.length == 0) {
            try_entries(search, &node->ending, rest);
            return;
        }
        struct slice segment = path_take_segment(&rest);
        if (segment.length > 0)
            descend(search, node->any_segment, rest);
        node = table_get(&node->by_segment, segment);
    }
}

static struct route_match find(const struct router *router, struct search search, struct slice host,
                               struct slice path)
{
    search.best.index = ROUTE_NONE;
    if (!slice_starts_with(host, ".")) /* such a host would be taken for a wildcard's suffix */
        descend(&search, table_get(&router->by_host, host), path);
    for (size_t dot = 1; router->has_wildcards && dot < host.length; dot++) {
        if (host.data[dot] == '.')
            descend(&search, table_get(&router->by_host, slice_from(host, dot)), path);
    }
    descend(&search, router->for_any_host, path);
    return search.best;
}

struct route_match router_match(const struct router *router, struct request *request)
{
    request->work.extra = MAX(request->work.extra, router->regex_count * WORK_ALLOWED_PER_REGEX);
    return find(router, (struct search){request, .spelling = AS_WRITTEN}, request->host,
                request->path);
}

struct route_match router_match_reading(const struct router *router, struct request *request,
                                        const struct route_filter *filter)
{
    struct search search = {request, .filter = filter, .spelling = AS_WRITTEN};
    struct slice reading = request->path;
    struct slice path = reading;
    if (filter->ignores_case) {
        search.spelling = FOLDED;
        request->path = fold_unicode(reading, request);
        path = case_fold_ascii(request->path, request->arena);
    }
    request->work.spent += 8 * WORK_PER_STEP + path.length / 2;
    struct route_match match = find(router, search, request->host, path);
    request->path = reading;
    return match;
}

bool router_is_case_sensitive(const struct router *router, struct slice path, struct arena *arena)
{
    return router->has_capitals || router->has_path_regex ||
           !slice_equal(case_fold(path, arena), path);
}
