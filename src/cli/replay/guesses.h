/* A log line may lack what a route matches on: the Host, other headers, cookies or a masked
 * parameter. This module lists the routes that such a request might take, and fills the request in
 * so that it takes one. Only the main thread may call it. */
#pragma once

#include "cli/replay/unknown.h"

#define MAX_GUESSES 8

struct guesses {
    struct slice hosts[MAX_GUESSES + 1];
    size_t host_count;
    const struct rule *rules[MAX_GUESSES + 1]; /* the first is NULL, for no further conditions */
    size_t rule_count;
    struct slice too_many; /* the value that has more possibilities than are listed, or empty */
};

/* `taken` is the old route that the log names, or NULL. With `trusts_route`, NULL means that the
 * request took no route. Returns false if memory ran out. */
bool guesses_list(struct guesses *guesses, struct replayed *replayed, bool trusts_route,
                  const struct route_config *taken);

/* Lists only the guesses that lead to a changed route. The pair must have `is_unchanged`. */
bool guesses_list_changed(struct guesses *guesses, struct replayed *replayed);

/* The one host, or TLS server name, that the route takes. It is empty if the route takes others. */
struct slice only_host_of(const struct route_config *route);

/* One way in which the request may have been sent. */
struct guess {
    struct slice host;
    const struct rule *taken; /* the conditions that it is known to meet, or NULL */
    const struct rule *rule;  /* more that it might meet, or NULL */
    struct slice api_key;     /* or empty */
    uint64_t body_size;
};

/* Fills in all but the listener and the time. Returns false if no request fits the guess. */
bool guess_to_request(const struct guess *guess, struct replayed *replayed,
                      struct offline_request *request);

/* The first of the rule's conditions, other than the host, that the log cannot answer. */
struct slice unknown_in_rule(struct replayed *replayed, const struct rule *rule);
