/* A listener's rules for the certificates of its clients. Any thread may call these. */
#pragma once

#include "io/tls/crl.h"

struct client_trust {
    const struct credential *authorities; /* NULL if clients are not asked for a certificate */
    const crl_stack *crls;                /* NULL if revocation is not checked */
    bool is_required;
    uint64_t id; /* a hash of the rules */
};

/* With revocation lists, a client needs a current one from the issuer of its certificate. An
 * intermediate is checked if its own issuer has a list. Returns false if memory ran out. */
bool client_trust_apply(const struct client_trust *trust, SSL_CTX *context);

/* A ticket holds only the client's own certificate. This adds its intermediates, so that a resumed
 * connection can be verified again. Returns false if memory ran out. */
bool client_trust_save_chain(SSL *ssl);

/* Whether the certificate of an open connection would be accepted by `context`. */
bool client_trust_verify_again(SSL_CTX *context, SSL *ssl);
