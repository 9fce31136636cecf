#include "io/tls/setup/watched_trust.h"

#include <errno.h>

#include "base/events.h"
#include "base/file_stamp.h"
#include "config/values/pem.h"
#include "io/tls/setup/trust.h"

static struct trust_file trust_file_of(const struct pem_file *file)
{
    return (struct trust_file){{file->path, file->stamp, .seen_stamp = file->stamp},
                               file->content,
                               .is_watched = file->stamp != 0};
}

void watched_trust_init(struct watched_trust *watched, const struct listener_tls *tls)
{
    *watched =
        (struct watched_trust){trust_file_of(&tls->client_ca), trust_file_of(&tls->client_crl),
                               tls->trust, .has_expired = crls_have_expired(tls->trust.crls)};
}

/* A file that was cut between two lists would otherwise let revoked intermediates in again. */
static void check_renewal(struct reader *reader, const struct client_trust *old,
                          const struct client_trust *new, const struct pem_file *file)
{
    for (int i = 0; i < sk_X509_num(new->authorities->chain); i++) {
        const X509_NAME *name = X509_get_subject_name(sk_X509_value(new->authorities->chain, i));
        if (crls_have_issuer(old->crls, name) && !crls_have_issuer(new->crls, name))
            report_error(reader->problems, file->node->position,
                         "%s lacks the list from '%s' that it had, so it may be cut short; add the "
                         "list, or reload to use the file as it is",
                         file->path, distinguished_name(reader->arena, name));
    }
    if (crls_have_expired(new->crls) && !crls_have_expired(old->crls))
        report_error(reader->problems, file->node->position,
                     "%s has expired, and the list in use has not; renew it", file->path);
}

/* Returns the file as it is now, or else a copy of the version in use. */
static struct pem_file version_of(const struct trust_file *watched, bool is_read, bool is_crl,
                                  struct watch_pass *pass)
{
    struct pem_file file = {watched->file.path, .node = &pass->node};
    if (!is_read && watched->content.data)
        file.content = ARENA_JOIN(pass->reader.arena, watched->content);
    else if (is_read && watch_pass_can_read(pass, file.path))
        file = (is_crl ? crl_file_read : pem_file_read)(&pass->reader, &pass->node, file.path);
    if (is_read && !is_crl && pem_ends_in_first_line(file.content))
        report_error(&pass->problems, pass->node.position, "%s is cut short; copy the file again",
                     file.path);
    return file;
}

static void keep(struct trust_file *watched, const struct pem_file *file, bool is_read)
{
    watched->is_new |= is_read && (watched->file.error.length > 0 ||
                                   !slice_equal(watched->content, file->content));
    watched->content = file->content;
}

/* Returns NULL if the files that are read, with the other as it was, are now the trust. */
static const char *try_files(struct watched_trust *watched, bool reads_ca, bool reads_crl,
                             struct watch_pass *pass)
{
    struct arena arena = {0};
    pass->reader.arena = &arena;
    struct pem_file authorities = version_of(&watched->authorities, reads_ca, false, pass);
    struct pem_file crls = version_of(&watched->crls, reads_crl, true, pass);
    struct client_trust trust =
        load_trust(&pass->reader, &authorities, &crls, watched->trust.is_required);
    if (trust.crls)
        check_renewal(&pass->reader, &watched->trust, &trust, &crls);
    pass->reader.arena = &pass->arena;
    pass->arena.failed |= arena.failed;
    const char *error = watch_pass_take_error(pass);
    if (error) {
        arena_free(&arena);
        return error;
    }
    keep(&watched->authorities, &authorities, reads_ca);
    keep(&watched->crls, &crls, reads_crl);
    arena_free(&watched->arena);
    watched->arena = arena;
    watched->trust = trust;
    return NULL;
}

/* A list that the daemon cannot even see is a fault at once, since a client that it comes to revoke
 * would be admitted with no sign of it. */
static bool is_due(struct trust_file *watched, bool is_crl, struct watch_pass *pass)
{
    struct watched_file *file = &watched->file;
    if (!watched->is_watched)
        return false;
    uint64_t stamp = file_stamp(file->path);
    if (pass->is_first && !is_crl && watch_pass_is_denied(pass, file->path) && stamp == EACCES)
        file->read_stamp = stamp;
    if (!watched_file_is_due(file, stamp, pass))
        return false;
    file->read_stamp = file->seen_stamp;
    return true;
}

/* A new authority and its list are sound only together. But a fault in one file must not hold up
 * the other, so each is then tried alone. */
bool watched_trust_look(struct watched_trust *watched, struct watch_pass *pass)
{
    struct watched_file *ca = &watched->authorities.file;
    struct watched_file *crl = &watched->crls.file;
    bool is_ca_due = is_due(&watched->authorities, false, pass);
    bool is_crl_due = is_due(&watched->crls, true, pass);
    bool reads_ca = is_ca_due || (is_crl_due && ca->error.length > 0);
    bool reads_crl = is_crl_due || (is_ca_due && crl->error.length > 0);
    bool has_both = reads_ca && reads_crl && !try_files(watched, true, true, pass);
    if (reads_crl)
        watched_file_set_error(crl, has_both ? NULL : try_files(watched, false, true, pass), pass);
    if (reads_ca)
        watched_file_set_error(ca, has_both ? NULL : try_files(watched, true, false, pass), pass);

    bool has_expired = crls_have_expired(watched->trust.crls);
    if (has_expired && !watched->has_expired)
        log_event(LOG_ERROR, ABOUT(EVENT_CERTIFICATE, crl->path),
                  "%s: %s has expired, so the clients of its authority are refused; renew it",
                  pass->owner, crl->path);
    watched->has_expired = has_expired;
    return watched->authorities.is_new || watched->crls.is_new;
}

void watched_trust_announce(struct watched_trust *watched, struct watch_pass *pass)
{
    struct trust_file *files[] = {&watched->authorities, &watched->crls};
    for (size_t i = 0; i < LENGTH_OF(files); i++) {
        const char *path = files[i]->file.path;
        if (files[i]->is_new)
            log_event(LOG_INFO, ABOUT(EVENT_CERTIFICATE, path), "%s: took up %s", pass->owner,
                      path);
        files[i]->is_new = false;
    }
}

void watched_trust_visit(const struct watched_trust *watched, watched_visitor *visit, void *context)
{
    const struct watched_file *ca = &watched->authorities.file;
    const struct watched_file *crl = &watched->crls.file;
    if (ca->error.length > 0)
        visit(
            &(struct watched_status){ca->path, text_string(&ca->error), .kind = WATCHED_CLIENT_CA},
            context);
    if (crl->path)
        visit(&(struct watched_status){crl->path, text_string(&crl->error),
                                       .crls = watched->trust.crls, .kind = WATCHED_CLIENT_CRL},
              context);
}

void watched_trust_finish(struct watched_trust *watched)
{
    text_free(&watched->authorities.file.error);
    text_free(&watched->crls.file.error);
    arena_free(&watched->arena);
}
