/* What `explain` has found out about a request, and its forms as text and as JSON. Only the main
 * thread may use it. */
#pragma once

#include "cli/model/offline_proxy.h"

/* One thing that happens to the request. */
struct report_step {
    const char *name;
    struct text lines; /* empty if there is nothing to tell */
    struct report_step *next;
};

/* A route that comes before the request's own, and does not match. */
struct passed_route {
    const struct route_config *route;
    const char *condition; /* the key of `match` that fails first */
    struct slice why;
    long nearness; /* higher if the route comes closer to matching */
};

struct report {
    struct arena arena; /* has all of the below; if it fails, so does the command */
    bool lists_all_routes;
    bool shows_secrets;
    bool is_client_assumed;
    struct offline_request request; /* as it reaches the last of the listeners */

    struct report_step *steps;
    struct report_step *last_step;
    ARRAY_OF(struct passed_route) passed_over;
    struct slice cache_key; /* empty unless a cache is asked */
    struct text unknowns;   /* lines, each of something that only the daemon knows */

    /* The head that the backend would get, or else the daemon's own answer. */
    struct slice first_line;
    header_list headers;
    header_list params; /* the variables of FastCGI */
    struct slice body;
};

/* Begins a step. `name` must be static. */
void report_begin_step(struct report *report, const char *name);

/* Adds a line to the latest step. The arguments may hold any bytes. */
PRINTF_LIKE(2) void report_say(struct report *report, const char *format, ...);

/* Names something that only the running daemon knows, unless it is named already. */
void report_unknown_fact(struct report *report, const char *sentence);

/* Formats text in the report's arena. */
PRINTF_LIKE(2) const char *report_format(struct report *report, const char *format, ...);

/* Returns `value`, or a mask if it seems to be a credential that the request has not brought. */
struct slice report_shown_value(const struct report *report, struct slice name, struct slice value);

/* A key as the file would write it, such as "header:X-User". */
const char *report_key_name(struct report *report, const struct key_source *key);

void report_as_text(const struct report *report, const struct offline_outcome *outcome,
                    struct text *out);
void report_as_json(const struct report *report, const struct offline_outcome *outcome,
                    struct text *out);
void report_free(struct report *report);

/* Whether the backend may get the request, while every backend of its pool is up. */
static inline bool backend_is_in_turn(const struct pool *pool, const struct backend *backend)
{
    return backend_is_serving(backend) &&
           backend->config->backup != tier_is_serving(&pool->tiers[TIER_MAIN]);
}
