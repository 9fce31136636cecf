/* Reads certificate revocation lists (RFC 5280), and answers questions about them. Any thread may
 * call these. A stack of lists may be NULL, for none. */
#pragma once

#include "io/tls/credential.h"

typedef STACK_OF(X509_CRL) crl_stack;

struct validity {
    time_t valid_from;
    time_t expires_at; /* 0 for never */
};

/* Reads one list or more, as PEM or DER, into the arena. Returns NULL on success, and otherwise a
 * phrase to print after the file's name. */
const char *crls_read(struct arena *arena, struct slice content, crl_stack **crls);

/* The dates of the list that expires first, leaving out any that a later one replaces. */
struct validity crls_dates(const crl_stack *crls);

bool crls_have_expired(const crl_stack *crls);
bool crls_have_issuer(const crl_stack *crls, const X509_NAME *issuer);
bool crl_is_signed_by(X509_CRL *crl, X509 *authority);

/* Whether a list that `issuer` signed names `certificate`. */
bool crls_revoke(const crl_stack *crls, X509 *issuer, X509 *certificate);
