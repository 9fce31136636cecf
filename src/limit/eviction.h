/* Chooses which client connections give way when connections run short. Only a connection that
 * carries no request, tunnel or relay is closed. The client that has the most of those loses its
 * own first, and every connection has a grace period in which to get on with its request.
 *
 * This module reads no clock and touches no socket. Any thread may call it. */
#pragma once

#include <stddef.h>

#include "base/address.h"
#include "base/clock.h"

/* How long a client may keep the proxy waiting for its next step in a handshake, for a head, or for
 * another request on a connection that it has already reused. */
#define EVICTION_GRACE (500 * MILLISECOND)

/* How long a connection may be idle after its first request, or linger before it closes. */
#define EVICTION_SHORT_GRACE (100 * MILLISECOND)

/* The longer grace of a client with few connections, as long as others can give way instead, of
 * a handshake that the proxy itself keeps waiting, and of an uncontested connection. */
#define EVICTION_LONG_GRACE (2 * SECOND)

/* What a connection is waiting for. */
enum waiting_for {
    WAITING_FOR_NOTHING, /* it is in use, and must not be evicted */
    WAITING_FOR_CPU,     /* its TLS handshake is queued behind others */
    WAITING_FOR_HANDSHAKE,
    WAITING_FOR_FIRST_HEAD,
    WAITING_FOR_LATER_HEAD, /* part of a head has arrived, after an earlier request */
    WAITING_FOR_SECOND_REQUEST,
    WAITING_FOR_LATER_REQUEST,
    WAITING_FOR_CLOSE,
    WAITING_FOR_RESPONSE, /* it is in use, but can be told to close after the response */
};

enum eviction_verdict {
    EVICTION_KEEP,
    EVICTION_CLOSE_NOW,
    EVICTION_CLOSE_AFTER_RESPONSE, /* for a connection that is never idle for long */
};

struct eviction_candidate {
    struct ip client;
    nanos waited;
    enum waiting_for waiting_for;
    uintptr_t id; /* for the caller, like `worker` */
    unsigned worker;
    bool is_uncontested; /* see eviction_mark_uncontested */

    /* eviction_choose sets these. */
    enum eviction_verdict verdict;
    unsigned client_total; /* this client's candidates, of those in use or of the rest */
    unsigned rank;         /* the higher, the sooner it gives way */
    bool is_overdue;
    bool is_spared;
};

/* Says that no client but this one is waiting for room. Closing a connection that it uses
 * would only trade that for another of its own, and might lose a request. So its connections get
 * the long grace, and none of them loses keep-alive. */
void eviction_mark_uncontested(struct eviction_candidate *candidates, size_t count,
                               const struct ip *client);

/* Gives a verdict other than EVICTION_KEEP to at most `wanted` of the candidates, moves those to
 * the front and returns their number. The first ones are to be closed now, in order of rank. */
size_t eviction_choose(struct eviction_candidate *candidates, size_t count, size_t wanted);
