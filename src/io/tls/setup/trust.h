/* Loads client_ca and client_crl, and reports their faults. For the thread that loads the
 * configuration. */
#pragma once

#include "config/setting.h"

/* Either file may be unset. What the result points to lives in the reader's arena. */
struct client_trust load_trust(struct reader *reader, const struct pem_file *authorities,
                               const struct pem_file *crls, bool is_required);

/* Returns a name in the form of RFC 2253, in the arena. */
const char *distinguished_name(struct arena *arena, const X509_NAME *name);
