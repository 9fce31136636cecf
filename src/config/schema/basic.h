/* The rows of schema/auth.c that belong to type basic. */
#pragma once

#include "config/schema/schema.h"

extern const struct value_type htpasswd_type; /* struct htpasswd_config */

/* clang-format off */
#define BASIC_SETTINGS \
    SETTING_AT(file, basic.htpasswd, .type = &htpasswd_type, \
               .help = "The htpasswd file of users and their passwords"), \
    SETTING_AT(realm, basic.realm, .type = &text_type, \
               .help = "The name under which a browser keeps the password; by default, the entry's")
/* clang-format on */
