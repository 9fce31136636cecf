/* A loaded and checked configuration. Any thread may read one, and only the simulator alters one.
 * The defaults and ranges of the settings are in schema/. */
#pragma once

#include "base/arena.h"
#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "config/acme_config.h"
#include "config/limit_config.h"
#include "config/listener_config.h"
#include "config/pool_config.h"
#include "config/syslog_config.h"
#include "config/tracing_config.h"
#include "config/yaml/variables.h"
#include "http/mask.h"

enum log_format {
    FORMAT_JSON,
    FORMAT_COMBINED
};

struct access_log_config {
    struct section section;
    const char *path; /* NULL for no file, and "-" for stdout */
    struct syslog_config syslog;
    enum log_format format;
    const struct template *template; /* if set, it takes the place of `format` */
    struct fraction sample;
    parameter_names hide;
    parameter_names show;
    const struct log_template *compiled; /* from `template`, `hide` and `show` */
};

static inline bool access_log_is_on(const struct access_log_config *config)
{
    return config->path || config->syslog.section.is_present;
}

struct admin_config {
    struct section section;
    const char *socket; /* NULL: the default path */
    unsigned mode;
    struct address_config http;
    slice_list hosts;
    struct reference auth;
};

struct dns_config {
    struct section section;
    ARRAY_OF(struct address_config) servers;
    nanos min_ttl;
    nanos max_ttl;
    nanos hold;
};

struct log_config {
    struct section section;
    enum log_level level;
    enum {
        LOG_AS_TEXT,
        LOG_AS_JSON
    } format;
    struct syslog_config syslog;
    bool uses_stderr;
};

#define MAX_WORKERS 256

struct config {
    struct section section;
    unsigned workers; /* 0: auto */
    nanos drain_delay;
    nanos drain_timeout;
    nanos upgrade_timeout;
    const char *user;
    const char *state_file;
    ARRAY_OF(const char *) include;
    struct buffers_config buffers;
    struct dns_config dns;
    struct log_config log;
    struct admin_config admin;
    struct access_log_config access_log;
    struct tracing_config tracing;
    struct acme_config acme;
    ARRAY_OF(struct auth_config) auth;
    slice_list identity_headers; /* that only a sign-in may set; a name may end in * */
    ARRAY_OF(struct listener_config) listeners;
    ARRAY_OF(struct pool_config) pools;
    ARRAY_OF(struct limit_config) limits;
    ARRAY_OF(struct cache_config) caches;
    ARRAY_OF(struct links_config) links;
    struct redis_config redis;
    ARRAY_OF(struct application_config) applications;
    struct url_pool_config *url_pools; /* a linked list; see config/url_config.h */
    struct variables variables; /* this and `expanded` are filled only by config_load_redacted */
    struct table expanded;      /* the addresses of the settings that use a ${VARIABLE} */
    struct arena arena;
    unsigned refs; /* not atomic: only one thread may change it */
};

enum config_purpose {
    CONFIG_TO_SERVE,
    CONFIG_TO_INSPECT, /* reads no file that a setting names, and needs no listeners */
};

bool config_uses_redis(const struct config *config);
bool status_is_listed(const status_list *list, unsigned status);

struct reader;

/* The parts of loading that need OpenSSL or SQLite, supplied by the TLS and short-link modules. The
 * hooks run during the load, so that all of a file's errors are shown together. */
struct config_hooks {
    const struct tls_server *(*set_up_tls_server)(struct reader *, struct listener_config *);
    const struct tls_client *(*set_up_tls_client)(struct reader *, struct backend_tls *);
    bool (*is_links_file_usable)(const char *path, struct text *fault);
};

/* Loads a file to serve it, or only to inspect it if `hooks` is NULL. Returns NULL if the file has
 * errors. Errors and warnings are added to `messages`. */
struct config *config_load(const char *path, const struct config_hooks *hooks,
                           struct text *messages);

/* Like config_load, but neither the messages nor a later diff quote a line of the file or the value
 * of a variable, so both can go to the log and the stats. */
struct config *config_load_redacted(const char *path, const struct config_hooks *hooks,
                                    struct text *messages);

void config_release(struct config *config);

/* Adds admin.socket to `socket`, if it is set, even from a file that has errors. False, with
 * `messages`, when the file is too broken to tell. */
bool config_find_admin_socket(const char *path, struct text *socket, struct text *messages);
