/* An offline proxy takes a request through the daemon's own router and stages, with no sockets. It
 * stops where a backend would be sent the request. Every backend is up and idle, every cache is
 * empty, and all credentials are valid. It writes and locks no file. `explain` and `plan` use it.
 * Only one thread may use offline proxies, and it may have several open. */
#pragma once

#include "proxy/http/pipeline.h"

struct offline_proxy;
struct generation;

struct offline_request {
    const struct listener_config *listener; /* of the offline proxy's own configuration */
    struct ip client;                       /* the peer; all zeros for a Unix socket */
    const struct address *local;            /* what it connects to; NULL for the first `bind` */
    struct slice server_name;               /* the TLS server name, or empty */

    /* The time since 1970, by which rate limits are counted. A time before that of an earlier
     * request counts as that time. With 0, no limit counts or refuses the request. A request has
     * ended before the next begins, so `max_in_flight` refuses none. */
    nanos time;

    /* The rest is ignored on a TCP listener. */
    struct slice method;
    struct slice target;
    struct slice host;   /* the Host field; without one, the request is sent as HTTP/1.0 */
    header_list headers; /* only names and values are read; Content-Length stands for a body */
    const char *scheme;  /* "https" if a proxy in front has ended TLS; NULL for the listener's */
    bool is_signed_in;   /* it passes every `auth` entry, even with no credentials */
    struct slice user;   /* who it is once it has signed in; may be empty */
};

/* What decides a pool or a backend. */
enum chosen_by {
    CHOSEN_BY_CHANCE, /* by turn, by load or at random, so the request does not decide */
    CHOSEN_AS_ONLY,
    CHOSEN_AS_FIRST,
    CHOSEN_BY_KEY,
    CHOSEN_BY_COOKIE,
};

/* A text is empty, and a pointer is NULL, where there is none. All of it lasts until the offline
 * proxy's next request. */
struct offline_outcome {
    const struct route *route; /* the listener's default route if none matches */
    struct slice route_name;
    enum end_reason reason; /* COMPLETED_PROXIED if it is forwarded, for TCP too */
    bool is_forwarded;
    unsigned status; /* 0 if it is forwarded, and on a TCP listener */

    /* These are set if it is forwarded, or redirected to a backend. */
    const struct pool *pool; /* of a split that is left to chance, the pool with the most weight */
    enum chosen_by pool_chosen_by;
    const struct backend *backend; /* NULL if it is left to chance */
    enum chosen_by backend_chosen_by;
    struct slice key; /* that the pool hashes */

    /* The `auth` entries that were asked, in order. */
    const struct auth_config *auth[MAX_AUTHENTICATORS];
    size_t auth_count;

    struct slice target;   /* that the backend gets */
    struct slice location; /* of a redirect; its host is left to chance if `backend` is */
    struct slice limit;    /* the name of the limit that refused the request */
    struct slice detail;   /* the rule that the request broke, as in the access log */
    struct slice id;       /* made up for the request; empty if a trusted proxy has given one */
};

/* Is told of a request's progress. Every function must be set. */
struct offline_observer {
    /* Called before each stage, and with a NULL `stage` once the exchange has ended. */
    void (*on_stage)(struct offline_observer *self, struct exchange *exchange,
                     const struct route *route, const struct stage *stage);
    /* Called where a backend would be sent the message. `params` has the FastCGI variables as
     * records, or is empty for another protocol. */
    void (*on_forward)(struct offline_observer *self, const struct request_message *message,
                       struct slice params);
    /* Called with the head of the daemon's own answer, and with the start of its body. */
    void (*on_answer)(struct offline_observer *self, const struct piece *piece);
    /* Called on a TCP listener in place of all those. */
    void (*on_connection)(struct offline_observer *self, struct request *request,
                          const struct route *route, const struct admission *admission);
};

struct offline_options {
    /* Whether a `files` route looks on the disk. If not, it answers every GET and HEAD with 200. */
    bool looks_for_files;
    struct offline_observer *observer; /* or NULL */
};

/* Loads a file as the daemon would. If that fails only for what a setting names, such as a key that
 * this user may not read, loads it without its certificates and error pages, and adds the first
 * such error to `unread`. Returns NULL if the file has errors, which are added to `messages`. */
struct config *offline_proxy_load(const char *path, struct text *messages, struct text *unread);

/* Takes over `config`, and looks up its DNS names. Returns NULL if memory or descriptors ran out.
 */
struct offline_proxy *offline_proxy_open(struct config *config, struct offline_options options);

/* Accepts NULL. */
void offline_proxy_close(struct offline_proxy *proxy);

const struct config *offline_proxy_config(const struct offline_proxy *proxy);
const struct generation *offline_proxy_generation(const struct offline_proxy *proxy);

/* Why some table of short links could not be read, or "". Such a table counts as empty. */
const char *offline_proxy_warning(const struct offline_proxy *proxy);

/* Returns NULL if memory ran out. */
const struct offline_outcome *offline_proxy_send(struct offline_proxy *proxy,
                                                 const struct offline_request *request);
