/* The collector of spans, as one generation knows it. It is immutable. */
#pragma once

#include "base/registry.h"
#include "config/config.h"

struct collector {
    struct record *generation; /* whoever holds it may use the rest */
    const struct tracing_config *config;
    parameter_names hidden_names;
    ARRAY_OF(struct address) addresses;
};
