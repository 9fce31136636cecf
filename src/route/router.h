/* Finds the first of many rules that a request matches. A table of hosts and a trie of path
 * segments limit the search to rules that could match. One thread fills a router, and after that
 * any thread may match against it. */
#pragma once

#include "base/table.h"
#include "route/rule.h"

#define ROUTE_NONE SIZE_MAX

struct route_match {
    size_t index; /* of the rule, in the order of adding; or ROUTE_NONE */
    /* The work budget ran out at this rule, so neither it nor a later rule may serve. */
    bool is_undecided;
    regex_groups groups; /* if the rule keeps them; never from router_match_reading */
};

/* The router is allocated in the arena. If memory runs out, these functions set arena->failed. */
struct router *router_create(struct arena *arena);
void router_add(struct router *router, const struct rule *rule);

struct route_match router_match(const struct router *router, struct request *request);

/* Speeds up the routing of a path that has many readings. Each long list of rules is filtered once,
 * to the rules that `keeps` accepts and that some reading might match. Every reading then searches
 * only the filtered list. */
struct shortlist {
    bool (*keeps)(size_t index, void *context);
    struct trigram_set trigrams;
    struct table lists;
};

/* Every reading must be added before the first is routed. */
void shortlist_add_reading(struct shortlist *shortlist, struct slice path, struct request *request);
void shortlist_free(struct shortlist *shortlist);

/* How to route another reading of a request's path. */
struct route_filter {
    bool ignores_case;
    bool (*accepts)(size_t index, void *context); /* which rules to try; NULL for all */
    void *context;
    struct shortlist *shortlist; /* or NULL */
};

struct route_match router_match_reading(const struct router *router, struct request *request,
                                        const struct route_filter *filter);

/* Whether ignoring case could change which rule takes this path. */
bool router_is_case_sensitive(const struct router *router, struct slice path, struct arena *arena);
