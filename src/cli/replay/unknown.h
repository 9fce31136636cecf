/* Says which values of a request its log line lacks. Each function returns the name of the first
 * such value, as in "header X-User", or an empty slice. Only the main thread may call them. */
#pragma once

#include "cli/replay/logged.h"
#include "cli/replay/pairs.h"

#define UNKNOWN_HOST "the Host"
#define UNKNOWN_SERVER_NAME "the TLS server name"
#define UNKNOWN_API_KEY "the API key"
#define UNKNOWN_CLIENT "the client's address"

/* A logged request that is being replayed. */
struct replayed {
    const struct logged *logged;
    struct pairs *pairs;
    struct listener_pair *listeners;
    struct request request; /* as far as the log has it; `head` is NULL for a connection */
    struct arena *arena;    /* lasts for this request */
};

struct slice unknown_in_value(struct replayed *replayed, enum value_kind kind, struct slice name);
struct slice unknown_in_key(struct replayed *replayed, const struct key_source *key);

/* Looks only at the values whose kinds are in the set. `template` may be NULL. */
struct slice unknown_in_template(struct replayed *replayed, const struct template *template,
                                 unsigned kinds);

static inline struct slice first_unknown(struct slice a, struct slice b)
{
    return a.length > 0 ? a : b;
}
