/* The folder that holds the accounts, the certificates and the orders under way. Each file is
 * replaced as a whole, so any process may read at any time. Only the holder of the lock may write.
 *
 * These block, so a worker must not call them. On failure they add the reason to `error`. */
#pragma once

#include "acme/records.h"

enum acme_lock_result {
    ACME_LOCKED,
    ACME_LOCK_BUSY, /* another process holds the lock */
    ACME_LOCK_FAILED,
};

/* Creates the folder if it is missing. The lock ends with acme_folder_unlock, or with the
 * process. */
enum acme_lock_result acme_folder_lock(const char *dir, int *fd, struct text *error);
void acme_folder_unlock(int fd);

/* A certificate that is missing or damaged is no failure, and gives no credential. `damage` is set
 * to what is wrong with a damaged one, or else to NULL. */
bool acme_folder_read_certificate(const struct acme_site *site,
                                  struct acme_certificate *certificate, const char **damage,
                                  struct text *error);

/* Finds the certificate that can best serve the site's names until the site has its own, such as
 * one for a shorter list or from another authority. Returns false if none has any of the names. */
bool acme_folder_find_stand_in(const struct acme_site *site, time_t now,
                               struct acme_certificate *certificate);

bool acme_folder_read_progress(const struct acme_site *site, struct acme_progress *progress,
                               struct text *error);

/* The rest is for the holder of the lock. */

/* Returns the key of the account with the site's authority, which it creates the first time. */
EVP_PKEY *acme_folder_account_key(const struct acme_site *site, struct text *error);

bool acme_folder_write_progress(const struct acme_site *site, const struct acme_progress *progress,
                                struct text *error);

/* Also removes the progress. */
bool acme_folder_write_certificate(const struct acme_site *site,
                                   const struct acme_certificate *certificate, struct text *error);
