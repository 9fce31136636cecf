/* Active health checks, as loaded by schema/health.c. Any thread may read them. */
#pragma once

#include "config/backend_protocol.h"
#include "config/tls_config.h"

enum load_kind {
    LOAD_NONE,
    LOAD_HEADER,
    LOAD_BODY,
    LOAD_JSON,
    LOAD_ORCA
};

struct load_source {
    enum load_kind kind;
    const char *name; /* of the header, field or utilisation */
};

/* The types of health check, as ROW(identifier, name). upstream/health/ defines NAME_check for each
 * row. */
/* clang-format off */
#define HEALTH_TYPES(ROW) \
    ROW(HEALTH_TCP, tcp) \
    ROW(HEALTH_HTTP, http) \
    ROW(HEALTH_EXCHANGE, exchange) \
    ROW(HEALTH_AGENT, agent) \
    ROW(HEALTH_GRPC, grpc)
/* clang-format on */

#define HEALTH_IDENTIFIER(identifier, name) identifier,
enum health_type {
    HEALTH_TYPES(HEALTH_IDENTIFIER)
};

struct check_step {
    struct section section;
    struct slice send;
    struct slice expect;
};

struct health_config {
    struct section section;
    enum health_type type;
    unsigned port; /* 0: the backend's own port */
    const char *path;
    const char *host;
    header_list headers;
    status_list status;
    ARRAY_OF(struct check_step) steps;
    const char *service;
    enum backend_protocol protocol;
    const struct fastcgi_config *fastcgi; /* the pool's, if `protocol` is FastCGI */
    struct backend_tls tls;
    nanos interval;
    nanos timeout;
    unsigned rise;
    unsigned fall;
    bool close_sessions;
    bool send_proxy_protocol;
    struct load_source load;
};
