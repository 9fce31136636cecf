/* What this process knows of one site. It keeps the listeners and the stats in step with the
 * folder. These block, and one thread at a time may use a state. */
#pragma once

#include "acme/schedule.h"
#include "base/list.h"

struct site_state {
    struct list link;
    const struct acme_site *site;
    struct acme_lifetime lifetime; /* of the stored certificate */
    enum acme_challenge_type last_success;
    nanos renew_by; /* on the boot clock, in case the wall clock is set back */
    struct acme_progress progress;
    uint64_t tried_settings; /* the site's at this process's last try, or 0 */
    bool is_unsaved; /* the progress could not be stored, so it is newer than the folder's */
    bool is_unreadable;
    const char *damage; /* what is wrong with the stored certificate, or NULL */
};

/* Reads the site's files, serves a certificate that is new, and answers a stored challenge. */
bool site_state_load(struct site_state *state, struct text *error);

/* The time until the next try, or 0 if it is due. */
nanos site_state_due_in(const struct site_state *state);

/* Gives the stats the last error and the time of the next try. */
void site_state_report(const struct site_state *state);

/* Drops a back-off that only the folder has caused, since the folder may have been repaired. */
void site_state_forget_fault(struct site_state *state);

/* Serves what the folder holds for a site that the client does not have yet. It writes nothing. */
void acme_site_preload(const struct acme_site *site);

/* The next two are for the holder of the folder's lock. */

/* Stores the progress, and answers its challenge. */
bool site_state_save(struct site_state *state, struct text *error);

/* Stores and serves a certificate that has been issued. It is served even if it cannot be stored.
 */
bool site_state_take(struct site_state *state, const struct acme_certificate *certificate,
                     struct text *error);

/* The names as a message shows them, such as "example.com and 2 more". */
struct site_label {
    char string[300];
} site_label_of(const struct acme_site *site);
