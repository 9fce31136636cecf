/* The tracing section, as loaded by schema/tracing.c. Any thread may read it. */
#pragma once

#include "base/units.h"
#include "config/tls_config.h"

/* The URL of an OTLP collector, in parts. */
struct otlp_url {
    const char *text; /* as written; NULL when not set */
    bool is_secure;
    struct slice authority;
    struct slice target;           /* ends in the path for traces, and any query */
    struct address_config address; /* its `text` is the host, without brackets */
};

struct tracing_config {
    struct section section;
    struct otlp_url otlp;
    struct fraction sample;
    const char *service_name;
    enum {
        CONTINUE_FROM_ANYONE,
        CONTINUE_FROM_TRUSTED_PROXIES,
    } continue_from;
    header_list headers;
    struct backend_tls tls;
};
