/* The facts about a TCP connection or an HTTP request that routes, pickers and limits use, and the
 * keys derived from them. Only the thread that serves the request may use it. */
#pragma once

#include "base/address.h"
#include "http/head.h"
#include "route/identity.h"
#include "route/priority.h"
#include "route/regex.h"

struct parameter {
    struct slice name;
    struct slice value;
};

struct request {
    struct ip client;
    uint16_t client_port;         /* 0 if a proxy in front has named the client */
    struct slice server_name;     /* the TLS server name, in lower case; empty if there is none */
    const struct http_head *head; /* NULL for TCP, where `host` is the server name */
    struct slice target;          /* as the client sent it */
    struct slice cached_target;   /* the same without `cache.ignore_params`; empty if that is off */
    struct slice host;            /* in lower case, without port or final dot */
    struct slice path;            /* normalised; empty for OPTIONS * */
    struct slice application;     /* the application's name, once the API key is checked */
    const struct identity *identity; /* NULL until the request has signed in */
    struct slice scheme;             /* "http" or "https", as the client used it */
    struct slice id;                 /* for X-Request-Id and the logs */
    struct slice client_subject;     /* of the client's TLS certificate; empty if there is none */
    /* These three are filled only if the configuration names such values. */
    struct slice client_certificate; /* PEM, percent-encoded */
    struct slice tls_version;
    regex_groups groups; /* of the route's path_regex */
    struct slice route_name;
    enum priority priority;
    struct arena *arena;
    ARRAY_OF(struct parameter) query; /* decoded when first needed */
    struct ip_text client_text;       /* formatted when first needed */
    struct routing_work work;         /* spent on routing this request */
    struct trigram_set *trigrams;     /* of the paths routed so far; NULL until needed */
};

enum key_kind {
    KEY_NONE,
    KEY_CLIENT_IP,
    KEY_GLOBAL,
    KEY_SNI,
    KEY_HOST,
    KEY_PATH,
    KEY_URI,
    KEY_APPLICATION,
    KEY_HEADER,
    KEY_COOKIE,
    KEY_QUERY,
    KEY_TEMPLATE,
};

struct key_source {
    enum key_kind kind;
    const char *name; /* of the header, cookie or parameter; or the template's text */
    const struct template *template;
};

bool key_needs_http(const struct key_source *source);
bool key_uses_server_name(const struct key_source *source);

/* A copy that shares no memory with the original. */
struct key_source key_source_copy(const struct key_source *source, struct arena *arena);

void request_read_head(struct request *request, const struct http_head *head, struct arena *arena);

/* The client's target, as a backend may be told it beside its own. */
static inline struct slice request_target_for_backend(const struct request *request)
{
    return request->cached_target.length > 0 ? request->cached_target : request->target;
}

static inline struct slice request_user(const struct request *request)
{
    return request->identity ? request->identity->user : slice_of("");
}

/* Makes `copy` the same request, with all its text in `arena`. `head` is a copy of its head. */
void request_copy(struct request *copy, const struct request *original,
                  const struct http_head *head, struct arena *arena);

/* Each of these returns an empty slice if the request has no such value. No result holds a NUL. */
struct slice request_key(struct request *request, const struct key_source *source);
struct slice request_cookie(const struct request *request, const char *name);
struct slice request_client_text(struct request *request);

/* Whether the request has that cookie. If so, sets `value` to the first one's, without quotes. */
bool request_find_cookie(const struct request *request, struct slice name, struct slice *value);

/* The first parameter of that name, or NULL. */
const struct parameter *request_parameter(struct request *request, struct slice name);

/* Normalises `text` to the key that request_key would give for a request with that value. */
struct slice key_normalise(enum key_kind kind, struct slice text, struct arena *arena);
