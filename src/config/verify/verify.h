/* The checks that involve more than one setting. They also resolve references, and fill in defaults
 * that depend on another setting. They run on the loading thread, even when some values were
 * invalid. */
#pragma once

#include "base/table.h"
#include "config/setting.h"

void verify_config(struct reader *reader, struct config *config);
void verify_listener(struct reader *reader, struct listener_config *listener);
void verify_pool(struct reader *reader, struct pool_config *pool);

/* The position of the value of `key` in a section, or of the section if it does not set `key`. */
struct position position_of(const struct section *section, const char *key);

static inline bool is_key_set(const struct section *section, const char *key)
{
    return node_get(section->node, key) != NULL;
}

/* Returns the value that `seen` has for `key`. If there is none, stores `value` and returns
 * NULL. */
void *find_or_insert(struct reader *reader, struct table *seen, const char *key, void *value);

/* Reports the error "KEY WHY" if the section sets `key`. */
void refuse_if_set(struct reader *reader, const struct section *section, const char *key,
                   const char *why);

/* Refuses 304 to 306, which the range of a redirect's status setting lets through. */
void verify_redirect_status(struct reader *reader, const struct section *section, unsigned status);

/* Parts of verify_pool. */
void verify_balance(struct reader *reader, struct pool_config *pool);
void verify_health(struct reader *reader, struct pool_config *pool);

/* tls.c */
void verify_listener_tls(struct reader *reader, struct listener_config *listener);
void verify_pool_tls(struct reader *reader, struct pool_config *pool);
void verify_tracing_tls(struct reader *reader, struct tracing_config *tracing);

/* auth.c, basic.c and jwt.c */
void verify_auth(struct reader *reader, struct config *config);
void verify_basic_auth(struct reader *reader, struct config *config, struct auth_config *auth);
void verify_jwt_auth(struct reader *reader, struct config *config, struct auth_config *auth);

/* acme.c */
void verify_acme(struct reader *reader, struct config *config);

/* fastcgi.c */
void verify_fastcgi(struct reader *reader, struct config *config);

/* template.c */
void verify_templates(struct reader *reader, struct config *config);

/* hedge.c */
void verify_hedges(struct reader *reader, const struct config *config);

/* cache_links.c */
void verify_caches_and_links(struct reader *reader, struct config *config);

/* references.c */
void resolve_references(struct reader *reader, struct config *config);

/* limit.c */
void verify_limit(struct reader *reader, const struct config *config, struct limit_config *limit);
void verify_redis(struct reader *reader, const struct redis_config *redis);

/* access.c */
void verify_access(struct reader *reader, const struct section *section, struct access *access);
void verify_applications(struct reader *reader, struct config *config);
void warn_of_open_pools(struct reader *reader, const struct config *config);
