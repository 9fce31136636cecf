/* Turns PEM files into credentials, which live in the configuration's arena, and reports their
 * faults. For the thread that loads the configuration. */
#pragma once

#include "config/setting.h"

/* Returns NULL if the file has no content, or has a fault. */
struct credential *load_chain(struct reader *reader, const struct pem_file *file);

/* Adds the key to a credential from load_chain. Returns false if the key has a fault. */
bool load_key(struct reader *reader, const struct certificate_config *config,
              struct credential *credential);

/* Loads the chain and the key, and sets `config->credential` if both are sound. */
bool load_certificate(struct reader *reader, struct certificate_config *config);

/* Sets a loaded certificate's `expires_at` and `is_valid`, and warns if it is not valid. */
void check_dates(struct reader *reader, struct certificate_config *config);

/* Reports OpenSSL's `reason` for refusing a certificate, unless it is NULL. */
void report_if_unusable(struct reader *reader, const struct pem_file *file, const char *reason);
