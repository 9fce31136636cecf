/* NTLM and Negotiate sign in a connection, not a request (RFC 4559). So a backend connection that
 * has carried such a challenge or credential belongs to one client connection, whose later requests
 * to that pool go to the same backend. Only the client's worker may call these. */
#pragma once

#include "proxy/http/exchange/exchange.h"

/* Sets `uses_conn_auth` if the request has such a credential, or its connection has signed in to
 * one of the route's pools. */
void conn_auth_note_request(struct exchange *exchange);

/* Sets it, and the attempt's `needs_whole_request`, if the response has such a challenge. */
void conn_auth_note_response(struct exchange *exchange, const struct http_head *response);

/* The server of this pool, or of a fallback, that the client has signed in to. NULL if none. */
const struct endpoint *sign_in_endpoint(const struct http_session *session,
                                        const struct pool *pool);

/* The place in the route's split of a pool that has such a server and a share, or PICK_NONE. */
int conn_auth_pool_of_split(const struct exchange *exchange);

/* Remembers the server, and returns where the client's connections to it are kept. NULL without
 * memory. */
struct idle_pool *conn_auth_pin(struct http_session *session, struct endpoint *endpoint);

/* Closes those connections. Accepts NULL. */
void sign_ins_free(struct sign_ins *sign_ins);
