/* The rows of schema/auth.c that belong to type basic. */
#pragma once

#include "config/schema/schema.h"

/* clang-format off */
#define BASIC_SETTINGS \
    SETTING_AT(file, basic.file, .type = &text_type, \
               .help = "The htpasswd file of users and their passwords")
/* clang-format on */
