/* The rules that involve more than one setting. They also resolve references, and fill in
 * defaults that depend on another setting. They run even when some values could not be read. */
#pragma once

#include "base/table.h"
#include "config/setting.h"

void verify_config(struct reader *reader, struct config *config);
void verify_listener(struct reader *reader, struct listener_config *listener);
void verify_pool(struct reader *reader, struct pool_config *pool);

/* Where `key` is set in a section, or else where the section starts. */
struct position position_of(const struct section *section, const char *key);

static inline bool is_key_set(const struct section *section, const char *key)
{
    return node_get(section->node, key) != NULL;
}

/* Returns what `key` stood for before, or else notes that it stands for `value`. */
void *find_or_insert(struct reader *reader, struct table *seen, const char *key, void *value);

/* Reports the error "KEY WHY" if the section sets `key`. */
void refuse_if_set(struct reader *reader, const struct section *section, const char *key,
                   const char *why);

/* Refuses 304 to 306, which the range of a redirect's status setting lets through. */
void verify_redirect_status(struct reader *reader, const struct section *section, unsigned status);

/* Parts of verify_pool. */
void verify_balance(struct reader *reader, struct pool_config *pool);
void verify_health(struct reader *reader, struct pool_config *pool);

/* verify_tls.c */
void verify_listener_tls(struct reader *reader, struct listener_config *listener);
void verify_pool_tls(struct reader *reader, struct pool_config *pool);

/* verify_edge.c */
void verify_caches_and_links(struct reader *reader, struct config *config);

/* references.c */
void resolve_references(struct reader *reader, struct config *config);

/* verify_limit.c */
void verify_limit(struct reader *reader, const struct config *config, struct limit_config *limit);
void verify_redis(struct reader *reader, const struct redis_config *redis);

/* verify_access.c */
void verify_access(struct reader *reader, const struct section *section, struct access *access);
void verify_applications(struct reader *reader, struct config *config);
void warn_of_open_pools(struct reader *reader, const struct config *config);
