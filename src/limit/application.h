/* Applications, which are callers identified by an API key, and their counters, which outlive
 * reloads. The control thread builds them, and workers identify and count requests. */
#pragma once

#include "limit/limit.h"

struct application_state {
    struct record record;
    struct counters counters;
};

/* An application as one generation declares it. */
struct application {
    const struct application_config *config;
    struct application_state *state;
    limit_list limits;
};

struct applications {
    struct application *items;
    size_t count;
    struct table by_digest;
};

/* For the control thread. `applications` must be zeroed, and must be finished even if building
 * fails. */
void application_states_init(struct registry *states);
bool applications_build(struct applications *applications, const struct config *config,
                        struct arena *arena, const limit_list *limits, struct registry *states,
                        unsigned workers);
void applications_finish(struct applications *applications);

/* Returns the application whose key the request carries, or NULL. On success `header` is the name
 * of the field that held the key. */
const struct application *applications_identify(const struct applications *applications,
                                                const struct http_head *head, const char **header);

bool application_is_allowed(const struct application *application, struct request *request,
                            bool ignores_case);
