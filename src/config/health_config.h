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
    ROW(HEALTH_GRPC, grpc) \
    ROW(HEALTH_MYSQL, mysql) \
    ROW(HEALTH_POSTGRES, postgres) \
    ROW(HEALTH_REDIS, redis) \
    ROW(HEALTH_SENTINEL, sentinel) \
    ROW(HEALTH_COMMAND, command)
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

enum database_role {
    ROLE_ANY,
    ROLE_PRIMARY,
    ROLE_REPLICA,
    ROLE_MASTER, /* Redis's word, which verify_health turns into ROLE_PRIMARY */
};

/* Each is NULL if it is not set, or is empty. */
struct login {
    const char *user;
    const char *password;
};

#define MAX_SENTINELS 32

typedef ARRAY_OF(const char *) string_list;

struct health_config {
    struct section section;
    enum health_type type;
    unsigned port; /* 0: the backend's own port */
    const char *path;
    const char *host;
    header_list headers;
    status_list status;
    struct slice expect; /* in the body */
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

    enum database_role role;
    struct login login;
    const char *database;
    bool uses_starttls; /* the database's own protocol asks for TLS, after a start in the clear */

    /* A generation's copy has the address of each name that resolves. */
    ARRAY_OF(struct address_config) sentinels;
    struct login sentinel_login;
    const char *master_name;
    unsigned quorum;

    string_list command;
    string_list env; /* each is NAME=VALUE */
};

/* Whether the check is one of those for databases, which come last in HEALTH_TYPES. */
static inline bool is_database_check(const struct health_config *health)
{
    return health->type >= HEALTH_MYSQL;
}
