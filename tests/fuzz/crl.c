/* Fuzzes the reader of revocation lists, in PEM and in DER. */
#include "io/tls/crl.h"

#include <openssl/err.h>

#include "support/fuzz.h"

void fuzz(struct slice input, struct arena *arena)
{
    crl_stack *crls;
    const char *fault = crls_read(arena, input, &crls);
    HOLDS(ERR_peek_error() == 0);
    if (fault)
        return;
    HOLDS(sk_X509_CRL_num(crls) > 0);
    crls_dates(crls);
    ERR_clear_error();
}
