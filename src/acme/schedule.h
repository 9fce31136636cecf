/* Decides when a site orders: when its certificate is due, and how long to back off after a try
 * that failed. Times and randomness are passed in, and `now` is the wall clock. Any thread may call
 * these. */
#pragma once

#include "acme/records.h"

#define ACME_MAX_RETRY_AFTER (7 * DAY)

/* What the schedule needs to know of a certificate. All is 0 if there is none. */
struct acme_lifetime {
    nanos from;
    nanos until;
    nanos obtained_at;
    nanos life_left;
    uint64_t jitter; /* random bits that are always the same for one certificate */
};

enum acme_failure {
    ACME_OUTAGE,       /* no answer, or a fault of the server or the disk; a recent order stays */
    ACME_RATE_LIMITED, /* the order stays */
    ACME_REFUSED,      /* this and the next end the order */
    ACME_CHALLENGE_FAILED, /* `order.challenge.type` says which */
};

struct acme_lifetime acme_lifetime_of(const struct acme_certificate *certificate);

/* The time until the certificate is due for renewal, or 0 if it is due. */
nanos acme_renewal_in(const struct acme_lifetime *lifetime, nanos now);

/* The time until the back-off ends, or 0 if it has ended. */
nanos acme_backoff_left(const struct acme_progress *progress, const struct acme_site *site,
                        nanos now);

/* Store the progress after this call and before the try. Should the process die in the try, again
 * and again, its successors then back off too. */
void acme_note_start(struct acme_progress *progress, const struct acme_site *site, nanos now);

/* The try has got further than before, or is being set aside. A new process may go on with it after
 * `retry_after`. */
void acme_note_advance(struct acme_progress *progress, nanos retry_after, nanos now);

void acme_note_failure(struct acme_progress *progress, const struct acme_site *site,
                       const struct acme_lifetime *lifetime, enum acme_failure failure,
                       nanos retry_after, nanos now, uint64_t random);

/* The type of challenge to try. `last_success` may be ACME_NO_CHALLENGE. */
enum acme_challenge_type acme_choose_challenge(const struct acme_progress *progress,
                                               const struct acme_site *site,
                                               enum acme_challenge_type last_success);
