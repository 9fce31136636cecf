#include "daemon/config_hooks.h"

#include "io/tls/setup/setup.h"
#include "shortlink/links_file.h"

const struct config_hooks serving_hooks = {
    .set_up_tls_server = tls_set_up_server,
    .set_up_tls_client = tls_set_up_client,
    .is_links_file_usable = links_file_is_usable,
};
