/* The macros that the tables of settings are written with. Each table defines OWNER as the struct
 * that it fills. The tables are constant, so any thread may read them. */
#pragma once

#include "config/values/values.h"

#define MAX_DURATION (366 * DAY)
#define MAX_CONNECTIONS 100000000
#define MAX_TOKENS 1000000000

/* clang-format off */
#define SETTING_AT(key, field, ...) {.name = #key, .offset = offsetof(OWNER, field), __VA_ARGS__}
#define SETTING(field, ...) SETTING_AT(field, field, __VA_ARGS__)

#define COUNT(from, to) .type = &count_type, .min = (from), .max = (to)
#define DURATION(from) .type = &duration_type, .min = (from), .max = MAX_DURATION
#define FACTOR(from, to) .type = &factor_type, .min = (from), .max = (to)
#define WORDS(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define CHOICE(...) .type = &choice_type, WORDS(__VA_ARGS__)
#define KEY(...) .type = &key_type, .is_template = true, \
                 WORDS(__VA_ARGS__, "host", "path", "uri", "sni", \
                       "header:NAME", "cookie:NAME", "query:NAME")
#define LIST_OF(item_type) .shape = SHAPE_LIST, .type = &(item_type)
#define OR_OFF .zero_keyword = "off"
#define TIMEOUT DURATION(MILLISECOND), OR_OFF

#define SECTION(name, ...)                                        \
    const struct section_schema name##_section = {                       \
        .size = sizeof(OWNER), .items = name##_settings,          \
        .count = LENGTH_OF(name##_settings), __VA_ARGS__}
/* clang-format on */

extern const struct section_schema listener_section, route_section, match_section, pool_section,
    limit_section, redis_section, application_section, listener_tls_section, backend_tls_section,
    cache_section, route_cache_section, links_section, health_section, listener_buffer_section,
    route_buffer_section, buffers_section, syslog_section, access_log_section, tracing_section,
    acme_section, auth_section;
