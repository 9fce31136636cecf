/* The settings of the tracing section. */
#include "config/schema/schema.h"

/* clang-format off */

#define OWNER struct tracing_config
static const struct setting tracing_settings[] = {
    SETTING(otlp, .type = &otlp_url_type, .required = true,
            .help = "The URL of a collector that takes OTLP over HTTP"),
    SETTING(sample, .type = &fraction_type, .default_text = "1/1",
            .help = "How many of the traces that begin here are exported, such as 1/100"),
    SETTING(service_name, .type = &text_type, .default_text = "evenkeel",
            .help = "The name of the service that the spans belong to"),
    SETTING(continue_from, CHOICE("anyone", "trusted_proxies"), .default_text = "anyone",
            .help = "Whose traces are continued; other clients get a new one"),
    SETTING(headers, .type = &headers_type, .secret = true,
            .help = "More headers for the collector, such as Authorization"),
    SETTING(tls, .section = &backend_tls_section,
            .help = "How to verify an https collector; by default, as the system does"),
};
SECTION(tracing, .noun = "tracing section", .shorthand = "otlp", .is_switch = true,
        .how_to_disable = "remove it");
#undef OWNER

/* clang-format on */
