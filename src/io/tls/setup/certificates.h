/* Gives a listener its certificates. For the thread that loads the configuration. */
#pragma once

#include "config/setting.h"
#include "io/tls/server_context.h"

/* Loads `tls->certificates`, and replaces each folder or glob with the certificates in it. */
void load_certificates(struct reader *reader, struct listener_tls *tls);

/* Makes a context of loaded certificates, and sets their `is_replaced`. Returns NULL if the reader
 * has an error, or memory ran out. */
struct server_context *build_context(struct reader *reader,
                                     const struct tls_server_options *options,
                                     const struct client_trust *trust,
                                     struct certificate_config *certificates, size_t count);
