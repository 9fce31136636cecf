/* An HTTP/1 connection to one of the daemon's listeners, plain or TLS, on a loop that runs only
 * while the caller waits. Only the command's thread may use it. A function here that returns text
 * returns NULL on success, and otherwise what went wrong. */
#pragma once

#include "crawler/listeners.h"
#include "http/h1/conn.h"
#include "io/timer.h"
#include "io/tls/tls.h"

struct warm_conn {
    const struct warm_listener *listener; /* NULL while closed */
    struct text host;                     /* the host that the connection was opened for */
    nanos deadline;                       /* the caller sets when to give up any wait */
    struct h1_conn h1;

    struct loop loop;
    struct timer timer;
    struct conn_context conns;
    struct h1_context h1_context;
    struct arena arena; /* holds `tls_client` */
    struct tls_client *tls_client;
    struct tls_session_cache tls_session;
};

/* After this call, INT and TERM interrupt every wait instead of ending the process. */
void warm_catch_signals(void);
bool warm_is_interrupted(void);

/* `conn` must be zeroed. Call warm_conn_finish even if this fails. */
bool warm_conn_init(struct warm_conn *conn);
void warm_conn_finish(struct warm_conn *conn);

bool warm_conn_is_open_to(const struct warm_conn *conn, const struct warm_listener *listener,
                          struct slice host);
const char *warm_conn_open(struct warm_conn *conn, const struct warm_listener *listener,
                           struct slice host);
void warm_conn_close(struct warm_conn *conn);

/* Waits until the connection may have changed. Fails after a signal, or once `deadline` is past. */
const char *warm_conn_wait(struct warm_conn *conn, nanos deadline);
