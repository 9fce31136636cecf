/* The inside of a dry run, for the dry_run*.c files alone. */
#pragma once

#include "cli/model/dry_run.h"
#include "cli/model/model.h"
#include "fastcgi/record.h"
#include "proxy/http/exchange.h"

#define KEPT_SERVER_NAMES 256

struct dry_run {
    struct model model;
    struct dry_options options;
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
    const struct dry_request *request;
    struct http_session session;
    struct conn conn;
    struct channel client;
    struct exchange *exchange; /* NULL once it has ended */
    const struct stage *stage; /* the latest to have begun */
    struct text head;
    struct http_parsed parsed;
    struct fastcgi_writer params;
    struct arena arena; /* of the outcome */
    struct dry_outcome outcome;
    alignas(max_align_t) char first_arena[2048];
};

/* dry_run_stages.c: makes every pipeline tell the dry run of each stage. False without memory. */
bool dry_run_watch_stages(struct dry_run *run);

/* dry_run_stages.c: the route of the exchange. */
const struct route *dry_run_route_of(const struct exchange *exchange);

/* dry_run_backend.c: stands in for every protocol to backends. */
extern const struct upstream_protocol dry_run_protocol;

/* dry_run_backend.c: notes in the outcome which pool and backend the dial has got, and why. */
void dry_run_note_choice(struct dry_run *run, const struct dial *dial);

/* dry_run_load.c: reads a table of short links from its file, unless that has been done. */
void dry_run_load_links(struct dry_run *run, struct link_table *table);
