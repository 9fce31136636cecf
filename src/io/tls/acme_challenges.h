/* The pending TLS-ALPN-01 challenges (RFC 8737), which every listener with TLS answers. Names are
 * in lower case, without a final dot. Any thread may call these. */
#pragma once

#include "io/tls/credential.h"

#define ACME_TLS_PROTOCOL "acme-tls/1"

/* Presents the credential to a client that asks for `name` and offers only acme-tls/1. It replaces
 * an earlier one for that name. Takes references of its own to the leaf and the key; the chain may
 * be NULL. Returns false if memory ran out. */
bool tls_challenge_add(const char *name, const struct credential *credential);
void tls_challenge_remove(const char *name);

bool tls_challenges_are_pending(void);

/* The caller calls credential_finish on `copy` if the result is true. */
bool tls_challenge_find(struct slice name, struct credential *copy);
