/* NTLM and Negotiate authenticate a connection, not a request (RFC 4559). So once a connection to a
 * backend has carried such a challenge or credential, it belongs to one client connection, and that
 * client's later requests to the pool go to the same backend. Any worker may call these. */
#pragma once

#include "upstream/private_conns.h"
#include "upstream/target.h"

/* Whether the request has such a credential, or its client has already authenticated with a pool of
 * the target. `conns` may be NULL. */
bool conn_auth_applies(const struct http_head *request, const struct pool_choice *choice,
                       const struct private_conns *conns);

bool conn_auth_is_challenge(const struct http_head *response);

/* The index of a pool of the target that the client has authenticated with, or PICK_NONE. A pool
 * with no weight does not count. */
int conn_auth_pool(const struct pool_choice *choice, const struct private_conns *conns);
