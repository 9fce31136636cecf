/* Listeners and their routes, as loaded by schema/listener.c. Any thread may read them. */
#pragma once

#include "config/access_config.h"
#include "config/auth_config.h"
#include "config/buffer_config.h"
#include "config/cache_links_config.h"
#include "config/files_config.h"
#include "config/tls_config.h"
#include "http/coding.h"
#include "route/template.h"

struct header_edit {
    struct slice name;
    struct slice value;
    enum http_field_kind kind;
    const struct template *template; /* NULL if `value` is literal */
};

typedef ARRAY_OF(struct header_edit) header_edit_list;

struct header_edits {
    struct section section;
    header_edit_list set;
    header_edit_list add;
    slice_list remove;  /* in a name, * stands for any text */
    status_list status; /* of the responses to edit; empty for all */
};

enum cookie_flag {
    COOKIE_FLAG_KEEP,
    COOKIE_FLAG_ADD,
    COOKIE_FLAG_REMOVE,
};

struct replacement {
    struct section section;
    struct slice from; /* empty for any */
    struct slice to;   /* empty when not set */
};

#define COOKIE_NO_DOMAIN "off"

struct cookie_edits {
    struct section section;
    slice_list names; /* patterns; empty for every cookie */
    enum cookie_flag secure;
    enum cookie_flag http_only;
    enum {
        SAME_SITE_KEEP,
        SAME_SITE_LAX,
        SAME_SITE_STRICT,
        SAME_SITE_NONE,
        SAME_SITE_OFF,
    } same_site;
    struct replacement domain; /* `to` may be COOKIE_NO_DOMAIN */
    struct replacement path;
};

struct error_page {
    unsigned status;
    const char *path;
    const char *content_type;
    struct slice body;
};

typedef ARRAY_OF(struct error_page) error_page_list;

struct compress_config {
    struct codings codings; /* empty for off */
    bool inherits;
};

/* The HTTP settings that both a listener and a route have. */
struct http_options {
    struct auth_choice auth;
    struct compress_config compress;
    uint64_t max_body; /* 0: not set */
    struct buffer_config buffer;
    error_page_list error_pages;
    struct header_edits request_headers;
    struct header_edits response_headers;
    struct cookie_edits cookies;
};

struct match_config {
    struct section section;
    struct rule rule;
};

struct split_entry {
    struct reference pool;
    unsigned weight;
};

typedef ARRAY_OF(struct split_entry) split_list;
#define MAX_SPLIT_POOLS 64

struct redirect_config {
    struct section section;
    const struct template *url;
    const char *scheme;
    const struct template *host;
    struct reference pool;
    unsigned status;
};

struct respond_config {
    struct section section;
    unsigned status;
    const struct template *body;
    const char *content_type; /* NULL for plain text */
};

struct mirror_config {
    struct section section;
    struct reference pool;
    struct fraction sample;
};

struct bandwidth_config {
    struct section section;
    uint64_t per_second;
    uint64_t after;
};

struct prefix_config {
    struct section section;
    struct slice from;
    struct slice to;
    bool responses;
};

/* A route's overrides of the pool's and the listener's timeouts. Each is 0 when not set. */
struct route_timeouts {
    struct section section;
    nanos response;
    nanos stream;
    nanos body;
    nanos tunnel;
};

/* The value of a listener's or a route's access_log. */
enum logging {
    LOGGING_ON,
    LOGGING_OFF,
    LOGGING_INHERIT,
};

typedef ARRAY_OF(struct route_config) route_list;

struct route_config {
    struct section section;
    struct match_config match;
    struct reference pool;
    split_list split;
    struct key_source split_key;
    struct redirect_config redirect;
    struct respond_config respond;
    struct prefix_config replace_prefix;
    const struct template *rewrite; /* or NULL */
    struct mirror_config mirror;
    struct route_cache cache;
    struct bandwidth_config bandwidth;
    struct reference links;
    struct files_config files;
    accel_location_list accel_redirect;
    reference_list limits;
    struct route_timeouts timeouts;
    enum priority priority;
    enum logging logging;
    struct access access;
    struct http_options http;
    route_list inner_routes; /* as written; the listener's `routes` has the ones that run */
    const struct route_config *outer; /* the route that this one is nested in, or NULL */
    bool is_shadowed;                 /* earlier routes take all of its requests */
};

struct listener_timeouts {
    struct section section;
    nanos idle;
    nanos handshake;
    nanos request_head;
    nanos body;
    nanos tunnel;
};

/* The value of accept_proxy_protocol. */
struct proxy_senders {
    bool are_trusted_proxies; /* the setting is true or [], which both mean trusted_proxies */
    /* After loading, empty only if the setting is off or every peer is local. */
    network_set networks;
};

enum listener_mode {
    MODE_TCP,
    MODE_HTTP
};

struct listener_config {
    struct section section;
    ARRAY_OF(struct address_config) bind;
    unsigned socket_mode;
    enum listener_mode mode;
    struct reference pool;
    route_list written_routes;   /* nested as in the file, for a reload's list of changes */
    route_list routes;           /* in the order of matching: inner routes, then their outer one */
    const struct router *router; /* NULL without routes */
    reference_list limits;
    unsigned max_connections;            /* 0: no limit */
    unsigned max_connections_per_client; /* 0: no limit */
    struct listener_timeouts timeouts;
    struct listener_tls tls;
    bool reads_server_name;        /* a TCP listener needs the client's SNI */
    file_name_list script_endings; /* such as ".php"; derived from its FastCGI pools */
    unsigned used_values;          /* the set of the kinds of value that the whole file names */
    unsigned max_streams;
    struct proxy_senders proxy_senders;
    bool accept_proxy_protocol; /* derived from `proxy_senders` */
    network_set trusted_proxies;
    enum priority priority;
    enum logging logging;
    struct access access;
    struct http_options http;
};

static inline bool route_is_outer(const struct route_config *route)
{
    return route->inner_routes.count > 0;
}

/* Whether the route answers some or all of its requests without a pool. */
static inline bool route_has_local_action(const struct route_config *route)
{
    return route->redirect.section.is_present || route->respond.section.is_present ||
           route->links.name || route->files.section.is_present;
}

/* The settings of the route's outer route, which are empty if it has none. */
static inline const struct http_options *route_outer_options(const struct route_config *route)
{
    static const struct http_options none;
    return route->outer ? &route->outer->http : &none;
}

static inline bool route_has_path_match(const struct route_config *route)
{
    return route->match.rule.paths.count > 0 || route->match.rule.path_regex.text;
}

/* Unknown short links and missing files go only to the route's own pool, never to the listener's.
 */
static inline bool route_inherits_pool(const struct route_config *route)
{
    return !route->pool.name && !route->links.name && !route->files.section.is_present;
}

static inline enum priority route_priority(const struct listener_config *listener,
                                           const struct route_config *route)
{
    return route->section.is_present ? priority_or(route->priority, listener->priority)
                                     : listener->priority;
}

static inline bool route_is_logged(const struct listener_config *listener,
                                   const struct route_config *route)
{
    bool has_own = route->section.is_present && route->logging != LOGGING_INHERIT;
    return (has_own ? route->logging : listener->logging) == LOGGING_ON;
}

static inline const struct auth_choice *route_auth(const struct listener_config *listener,
                                                   const struct route_config *route)
{
    bool has_own = route->section.is_present && route->http.auth.kind != AUTH_INHERIT;
    return has_own ? &route->http.auth : &listener->http.auth;
}
