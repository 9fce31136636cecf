/* Gives a listener its certificates. For the thread that loads the configuration. */
#pragma once

#include "config/setting.h"

/* Replaces each folder or glob in `tls->certificates` with the certificates in it, and adds them
 * all to the server. */
void set_up_certificates(struct reader *reader, struct listener_tls *tls,
                         struct tls_server *server);
