/* Fuzzes the files of the ACME folder. */
#include "acme/schedule.h"
#include "base/utf8.h"
#include "support/fuzz.h"

void fuzz(struct slice input, struct arena *arena)
{
    static const struct acme_site site = {.challenges = ACME_ALL_CHALLENGES};
    const nanos now = 1800000000 * SECOND;

    struct acme_certificate certificate;
    HOLDS(!acme_certificate_read(input, &certificate) == (certificate.credential.leaf != NULL));
    struct acme_lifetime lifetime = acme_lifetime_of(&certificate);
    HOLDS(acme_renewal_in(&lifetime, now) >= 0);
    credential_finish(&certificate.credential);
    EVP_PKEY_free(acme_account_read(input));

    struct acme_progress progress;
    struct acme_progress again;
    struct text *written = new_text(arena);
    acme_progress_read(input, &progress);
    HOLDS(utf8_is_printable(slice_of(progress.error)));
    acme_progress_write(&progress, written);
    acme_progress_read(text_slice(written), &again);
    HOLDS(acme_backoff_left(&progress, &site, now) == acme_backoff_left(&again, &site, now));
    HOLDS(strcmp(progress.order.url, again.order.url) == 0);
    acme_note_start(&progress, &site, now);
    acme_note_failure(&progress, &site, &lifetime, ACME_CHALLENGE_FAILED, 0, now, 0);
    HOLDS(acme_backoff_left(&progress, &site, now) < DAY);
}
