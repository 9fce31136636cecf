/* The inside of an offline proxy, for the offline_proxy*.c files alone. */
#pragma once

#include "cli/model/model.h"
#include "cli/model/offline_proxy.h"
#include "fastcgi/record.h"
#include "proxy/http/exchange.h"

#define KEPT_SERVER_NAMES 256

struct offline_proxy {
    struct model model;
    struct offline_options options;
    struct generation_ref generation;
    struct loop loop;
    struct loop limit_clock; /* only its time is used, which is that of the request */
    struct worker_context worker;
    struct conn_cap descriptors;
    struct table loaded_links; /* the tables that have been read, by their file */
    struct text warning;

    /* An exchange asks its connection's TLS for the server name. These never shake hands. */
    struct tls_client *tls_client;
    struct tls_session_cache tls_sessions;
    struct tls *tls_by_name[KEPT_SERVER_NAMES];

    /* The rest is for the request in progress. */
    const struct offline_request *request;
    struct http_session session;
    struct conn conn;
    struct channel client;
    struct exchange *exchange; /* NULL once it has ended */
    const struct stage *stage; /* the latest to have begun */
    struct text head;
    struct http_parsed parsed;
    struct fastcgi_writer params;
    struct arena arena; /* of the outcome */
    struct offline_outcome outcome;
    alignas(max_align_t) char first_arena[2048];
};

/* offline_proxy_stages.c: makes every pipeline tell the offline proxy of each stage. False without
 * memory. */
bool offline_proxy_watch_stages(struct offline_proxy *proxy);

/* offline_proxy_stages.c: the route of the exchange. */
const struct route *offline_proxy_route_of(const struct exchange *exchange);

/* offline_proxy_auth.c: keeps the authenticators from checking anything. */
void offline_proxy_replace_auth(struct offline_proxy *proxy);

/* offline_proxy_backend.c: stands in for every protocol to backends. */
extern const struct upstream_protocol offline_proxy_protocol;

/* offline_proxy_backend.c: notes in the outcome which pool and backend the dial has got, and why.
 */
void offline_proxy_note_choice(struct offline_proxy *proxy, const struct dial *dial);

/* offline_proxy_load.c: reads a table of short links from its file, unless that has been done. */
void offline_proxy_load_links(struct offline_proxy *proxy, struct link_table *table);
