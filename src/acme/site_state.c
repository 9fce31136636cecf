#include "acme/site_state.h"

#include <stdio.h>

#include "acme/challenges.h"
#include "acme/folder.h"
#include "acme/keys.h"
#include "io/tls/acme_certificates.h"

struct site_label site_label_of(const struct acme_site *site)
{
    struct site_label label;
    struct slice rest = slice_of(site->id);
    struct slice first = slice_split(&rest, ',');
    size_t more = 0;
    for (; rest.length > 0; more++)
        slice_split(&rest, ',');
    snprintf(label.string, sizeof label.string, more > 0 ? "%.*s and %zu more" : "%.*s",
             SLICE_ARGS(first), more);
    return label;
}

static bool install(const char *id, const struct credential *credential, struct text *error)
{
    const char *reason = acme_certificate_install(id, credential);
    if (reason)
        text_printf(error, "cannot use the certificate: %s", reason);
    return !reason;
}

static bool has_unexpired(const char *id)
{
    struct arena scratch = {0};
    bool is_found = acme_certificate_status(id, &scratch).expires_at > clock_wall() / SECOND;
    arena_free(&scratch);
    return is_found;
}

static void add_name(struct slice name, void *id)
{
    text_printf(id, "%s%.*s", ((struct text *)id)->length > 0 ? "," : "", SLICE_ARGS(name));
}

/* One that lacks a name is installed under its own names, so that it serves only those. */
static void install_stand_in(const struct acme_site *site)
{
    struct acme_certificate found;
    if (!acme_folder_find_stand_in(site, clock_wall() / SECOND, &found))
        return;
    struct text id = {0};
    if (acme_credential_has_names(&found.credential, site->id))
        text_add_string(&id, site->id);
    else
        credential_each_name(&found.credential, add_name, &id);
    if (!id.failed && !has_unexpired(text_string(&id)))
        acme_certificate_install(text_string(&id), &found.credential);
    text_free(&id);
    credential_finish(&found.credential);
}

/* The site's own certificate may have expired while the site had another list of names. */
static bool install_stored(const struct acme_site *site, const struct credential *credential,
                           struct text *error)
{
    bool is_expired = credential_valid_until(credential) <= clock_wall() / SECOND;
    if (is_expired)
        install_stand_in(site);
    return (is_expired && has_unexpired(site->id)) || install(site->id, credential, error);
}

static void note_certificate(struct site_state *state, const struct acme_certificate *certificate)
{
    state->lifetime = acme_lifetime_of(certificate);
    state->last_success = certificate->challenge;
    state->renew_by = clock_boot() + acme_renewal_in(&state->lifetime, clock_wall());
    state->is_unsaved = false;
}

/* A crash can come between storing a certificate and removing its order. */
static bool is_order_of(const struct acme_order *order, const struct credential *credential)
{
    EVP_PKEY *key = order->key[0] && credential->key ? acme_key_read(slice_of(order->key)) : NULL;
    bool is_same = key && EVP_PKEY_eq(key, credential->key) == 1;
    EVP_PKEY_free(key);
    return is_same;
}

bool site_state_load(struct site_state *state, struct text *error)
{
    const struct acme_site *site = state->site;
    struct acme_certificate stored = {0};
    const char *damage = NULL;
    bool ok = acme_folder_read_certificate(site, &stored, &damage, error);
    if (ok && acme_lifetime_of(&stored).jitter != state->lifetime.jitter) {
        ok = !stored.credential.leaf || install_stored(site, &stored.credential, error);
        if (ok)
            note_certificate(state, &stored);
    }
    if (ok && state->is_unreadable)
        site_state_forget_fault(state);
    ok = ok && (state->is_unsaved || acme_folder_read_progress(site, &state->progress, error));
    if (ok && is_order_of(&state->progress.order, &stored.credential))
        state->progress = (struct acme_progress){0};
    /* New settings earn one try. Otherwise two daemons would end each other's back-off for ever. */
    if (state->tried_settings == site->settings)
        state->progress.settings = site->settings;
    credential_finish(&stored.credential);
    state->damage = damage;
    state->is_unreadable = !ok;
    /* If this fails, so does the next site_state_save, which reports it. */
    (void)acme_challenge_answer(site->id, &state->progress.order.challenge);
    return ok;
}

static nanos renewal_in(const struct site_state *state)
{
    nanos by_wall = acme_renewal_in(&state->lifetime, clock_wall());
    nanos by_boot = state->renew_by - clock_boot();
    return state->is_unreadable ? 0 : MIN(by_wall, by_boot);
}

nanos site_state_due_in(const struct site_state *state)
{
    nanos renewal = renewal_in(state);
    nanos backoff = acme_backoff_left(&state->progress, state->site, clock_wall());
    return MAX(renewal, backoff);
}

/* An error no longer matters if the certificate is not due, as after a wrong clock was set. */
void site_state_report(const struct site_state *state)
{
    const char *error = state->progress.error;
    acme_certificate_report(state->site->id, *error && renewal_in(state) <= 0 ? error : NULL,
                            (clock_wall() + site_state_due_in(state)) / SECOND);
}

void site_state_forget_fault(struct site_state *state)
{
    if (!state->progress.order.url[0] && state->progress.retry_after == 0)
        state->is_unsaved = false;
}

bool site_state_save(struct site_state *state, struct text *error)
{
    state->is_unsaved = !acme_folder_write_progress(state->site, &state->progress, error);
    if (acme_challenge_answer(state->site->id, &state->progress.order.challenge))
        return !state->is_unsaved;
    text_add_string(error, state->is_unsaved ? "" : "out of memory");
    return false;
}

bool site_state_take(struct site_state *state, const struct acme_certificate *certificate,
                     struct text *error)
{
    const struct acme_site *site = state->site;
    bool is_stored = acme_folder_write_certificate(site, certificate, error);
    if (!install(site->id, &certificate->credential, error) || !is_stored)
        return false;
    note_certificate(state, certificate);
    state->progress = (struct acme_progress){0};
    acme_challenge_answer(site->id, NULL);
    return true;
}

/* Errors are left for the client's thread, which meets and reports them again. */
void acme_site_preload(const struct acme_site *site)
{
    struct text ignored = {0};
    struct site_state state = {.site = site};
    if (site_state_load(&state, &ignored))
        site_state_report(&state);
    if (!state.is_unreadable && state.lifetime.until == 0)
        install_stand_in(site);
    text_free(&ignored);
}
