/* Builds TLS contexts from the settings of a listener or a pool, and reports the faults in their
 * certificates, keys and ciphers. The thread that loads the configuration calls these functions.
 * Each context lives in the configuration's arena. Both functions return NULL without memory. */
#pragma once

#include "config/setting.h"

const struct tls_server *tls_set_up_server(struct reader *reader, struct listener_config *listener);
const struct tls_client *tls_set_up_client(struct reader *reader, struct backend_tls *tls);
