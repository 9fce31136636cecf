/* The settings of the acme section. */
#include "config/schema/schema.h"

/* clang-format off */

#define OWNER struct acme_config
static const struct setting acme_settings[] = {
    SETTING(agree_to_terms, .type = &flag_type, .default_text = "false",
            .help = "Whether you agree to the terms of the certificate authority"),
};
SECTION(acme, .noun = "acme section");
#undef OWNER

/* clang-format on */
