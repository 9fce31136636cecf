/* The settings of the acme section. */
#include "config/schema/schema.h"

#include "config/values/url.h"

/* clang-format off */

#define OWNER struct acme_config
static const struct setting acme_settings[] = {
    SETTING(agree_to_terms, .type = &flag_type, .default_text = "false",
            .help = "Whether you agree to the terms of the certificate authority"),
    SETTING(email, .type = &text_type,
            .help = "An address at which the authority can reach you"),
    SETTING(dir, .type = &folder_type,
            .help = "The folder for the account's key and the certificates"),
    SETTING(directory, .type = &secure_url_type,
            .default_text = "https://acme-v02.api.letsencrypt.org/directory",
            .help = "The URL of the authority's ACME directory"),
    SETTING(ca, .type = &pem_file_type,
            .help = "The authorities that verify that URL's server; by default, the system's"),
};
SECTION(acme, .noun = "acme section");
#undef OWNER

/* clang-format on */
