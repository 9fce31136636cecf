/* The tracing section, as loaded by schema/tracing.c. Any thread may read it. */
#pragma once

#include "base/units.h"
#include "config/url_config.h"

struct tracing_config {
    struct section section;
    struct url_config otlp; /* its target ends in the path for traces, and any query */
    struct fraction sample;
    const char *service_name;
    enum {
        CONTINUE_FROM_ANYONE,
        CONTINUE_FROM_TRUSTED_PROXIES,
    } continue_from;
    header_list headers;
    struct backend_tls tls;
};
