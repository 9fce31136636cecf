/* The rows of schema/auth.c that belong to type jwt. */
#pragma once

#include "config/schema/schema.h"

/* clang-format off */
#define JWT_SETTINGS \
    SETTING_AT(issuer, jwt.issuer, .type = &text_type, \
               .help = "What a token's iss claim must be")
/* clang-format on */
