/* A blocking connection to one of the daemon's listeners, plain or TLS. A function here that
 * returns text returns NULL on success, and otherwise what went wrong. */
#pragma once

#include <openssl/ssl.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/warm/listeners.h"

/* A zeroed one is closed. */
struct warm_conn {
    const struct warm_listener *listener;
    int fd;
    SSL *tls;
    struct text host; /* that it was opened for */
    nanos deadline;   /* for all that follows; the caller's to set */
};

/* From now on INT and TERM end every wait, and not the process. */
void warm_catch_signals(void);
bool warm_is_interrupted(void);
void warm_sleep_until(nanos when);

bool warm_conn_is_open_to(const struct warm_conn *conn, const struct warm_listener *listener,
                          struct slice host);
const char *warm_conn_open(struct warm_conn *conn, const struct warm_listener *listener,
                           struct slice host);
const char *warm_conn_send(struct warm_conn *conn, struct slice bytes);

/* Adds some bytes to `input`, or none if the daemon has closed. */
const char *warm_conn_receive(struct warm_conn *conn, struct text *input);
void warm_conn_close(struct warm_conn *conn);
