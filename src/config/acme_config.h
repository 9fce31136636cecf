/* The acme section, as loaded by schema/acme.c. Any thread may read it. */
#pragma once

#include "config/url_config.h"

#define ACME_MAX_NAMES 100 /* in one certificate, as at Let's Encrypt */
#define ACME_SYSTEM_DIR "/var/lib/evenkeel/acme"

struct acme_config {
    struct section section;
    const char *email; /* or NULL */
    bool agree_to_terms;
    const char *dir; /* gets its default only if `is_used` */
    struct url_config directory;
    struct pem_file ca;
    bool is_used; /* some listener has tls.acme */
};
