/* The certificates that ACME has obtained, as handshakes and the stats see them. They belong to the
 * process, so they survive a reload. Each is kept under the `acme_id` of a listener's TLS settings:
 * its names in order, between commas. Any thread may call these. */
#pragma once

#include "base/arena.h"
#include "io/tls/credential.h"

struct acme_certificate_status {
    time_t valid_from; /* this and the next are 0 until a certificate is installed */
    time_t expires_at;
    time_t next_try;   /* 0 if none is planned */
    const char *error; /* empty if the last try succeeded */
};

bool acme_id_has_name(const char *id, struct slice name);

/* Presents the credential from the next handshake on, and takes references of its own to it.
 * Returns NULL, or OpenSSL's reason why the credential cannot be used.
 *
 * The credential may lack some of the names. For those, and while a list has no certificate, any
 * other installed one that has the name stands in. So a name can be added to a list with no gap for
 * the others. */
const char *acme_certificate_install(const char *id, const struct credential *credential);

/* Records what the stats show. `error` is NULL after a success, and is copied. */
void acme_certificate_report(const char *id, const char *error, time_t next_try);

/* The error is copied to the arena. */
struct acme_certificate_status acme_certificate_status(const char *id, struct arena *arena);

/* Copies the certificate that serves `name`, or if that is empty, the first name of `id` that has
 * one. The caller calls credential_finish if the result is true. */
bool acme_certificate_find(const char *id, struct slice name, struct credential *copy);

/* Forgets each certificate that is not for one of `ids`, unless it stands in for one of them. */
void acme_certificates_keep_only(const char *const *ids, size_t count);
