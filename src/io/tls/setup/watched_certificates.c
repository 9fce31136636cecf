#include "io/tls/setup/watched_certificates.h"

#include <errno.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/events.h"
#include "base/file_stamp.h"
#include "base/hash.h"
#include "config/values/pem.h"
#include "io/tls/setup/load.h"
#include "io/tls/setup/search.h"

/* A tool may remove a file just before it writes the new one. */
#define LOOKS_UNTIL_REMOVED 3

struct look {
    struct watched_item *item;
    struct watch_pass *pass;
    struct watched_certificate *in_hand;
    struct list *last_listed;
    const char *search_error;
    bool has_denied_file; /* set only at the first look */
    bool has_changed;
};

/* Never 0, which stands for a file that has not been read. */
static uint64_t stamp_of_pair(uint64_t cert_stamp, uint64_t key_stamp)
{
    return hash_pair(cert_stamp, key_stamp) | 1;
}

/* A key in a folder that is closed to the daemon's user is no fault until the certificate
 * changes. */
static uint64_t current_stamp(const struct watched_certificate *certificate)
{
    uint64_t key_stamp = certificate->key_path ? file_stamp(certificate->key_path) : 0;
    return stamp_of_pair(file_stamp(certificate->path),
                         key_stamp == EACCES ? certificate->key_stamp : key_stamp);
}

static bool is_valid_now(const struct credential *credential)
{
    time_t now = time(NULL);
    return credential->leaf && credential_valid_from(credential) <= now &&
           now <= credential_valid_until(credential);
}

static struct watched_certificate *add_path(struct watched_item *item, const char *path,
                                            struct list *before)
{
    size_t size = strlen(path) + 1;
    struct watched_certificate *certificate = calloc(1, sizeof *certificate + size);
    if (!certificate)
        return NULL;
    memcpy(certificate->path, path, size);
    certificate->file = (struct watched_file){.path = certificate->path};
    if (!table_put(&item->by_path, slice_of(certificate->path), certificate)) {
        free(certificate);
        return NULL;
    }
    list_append(before, &certificate->link);
    return certificate;
}

static void remove_certificate(struct watched_item *item, struct watched_certificate *certificate)
{
    table_remove(&item->by_path, slice_of(certificate->path));
    list_remove(&certificate->link);
    credential_finish(&certificate->credential);
    text_free(&certificate->file.error);
    free(certificate->key_path);
    free(certificate);
}

static bool keep(struct watched_certificate *certificate, const struct certificate_config *loaded)
{
    char *key_path = loaded->key.path ? strdup(loaded->key.path) : NULL;
    struct credential copy;
    if ((loaded->key.path && !key_path) || !credential_copy(&copy, loaded->credential)) {
        free(key_path);
        return false;
    }
    credential_finish(&certificate->credential);
    free(certificate->key_path);
    certificate->credential = copy;
    certificate->key_path = key_path;
    certificate->key_stamp = loaded->key.stamp;
    certificate->is_valid = is_valid_now(&copy);
    certificate->file.seen_stamp = stamp_of_pair(loaded->cert.stamp, loaded->key.stamp);
    certificate->file.read_stamp = certificate->file.seen_stamp;
    return true;
}

void watched_item_init(struct watched_item *item, const struct certificate_config *written)
{
    *item = (struct watched_item){written, .search.path = written->cert.path};
    list_init(&item->certificates);
}

bool watched_item_add(struct watched_item *item, const struct certificate_config *loaded)
{
    struct watched_certificate *certificate =
        add_path(item, loaded->cert.path, &item->certificates);
    if (!certificate || !keep(certificate, loaded))
        return false;
    certificate->is_replaced = loaded->is_replaced;
    certificate->is_pipe = loaded->cert.stamp == 0 || (loaded->key.path && loaded->key.stamp == 0);
    return true;
}

/* PEM does not mark its end, so a chain that was cut between two certificates shows only beside the
 * old one. A new certificate may have a shorter chain, as when an authority drops a
 * cross-signature, and needs none if the old chain's root issued it. */
static bool has_lost_chain(const struct credential *old, const struct credential *new)
{
    int old_length = sk_X509_num(old->chain);
    int new_length = sk_X509_num(new->chain);
    if (new_length >= old_length || X509_self_signed(new->leaf, 0) == 1 ||
        X509_self_signed(sk_X509_value(old->chain, new_length), 0) == 1)
        return false;
    if (X509_cmp(old->leaf, new->leaf) == 0)
        return true;
    const X509_NAME *root = X509_get_issuer_name(sk_X509_value(old->chain, old_length - 1));
    return new_length == 0 && X509_NAME_cmp(X509_get_issuer_name(new->leaf), root) != 0;
}

/* Reports why a certificate that a reload would accept is still no renewal of the old one. */
static void check_renewal(struct watch_pass *pass, const struct credential *old,
                          const struct certificate_config *loaded)
{
    struct reader *reader = &pass->reader;
    const struct pem_file *file = &loaded->cert;
    const struct credential *new = loaded->credential;
    const char *fault = NULL;
    if (pem_ends_in_first_line(file->content))
        fault = "is cut short; copy the file again";
    else if (old->leaf && has_lost_chain(old, new))
        fault = "lacks the chain that it had, so it may be cut short; add the chain, or reload to "
                "use the file as it is";
    else if (is_valid_now(old) && !is_valid_now(new))
        fault = credential_valid_until(new) < time(NULL)
                    ? "has expired, and the certificate in use has not; renew it"
                    : "is not valid yet; it will be used once it is";
    if (fault)
        report_error(reader->problems, file->node->position, "%s %s", file->path, fault);
    report_if_unusable(reader, file, tls_try_credential(new, pass->ciphers));
}

static bool is_same(const struct credential *old, const struct credential *new)
{
    bool are_same = old->leaf && X509_cmp(old->leaf, new->leaf) == 0 &&
                    sk_X509_num(old->chain) == sk_X509_num(new->chain);
    for (int i = 0; are_same && i < sk_X509_num(old->chain); i++)
        are_same = X509_cmp(sk_X509_value(old->chain, i), sk_X509_value(new->chain, i)) == 0;
    return are_same;
}

/* `loaded` is NULL if the file has a fault, or is not a server's certificate. */
static void take(const struct certificate_config *loaded, void *context)
{
    struct look *look = context;
    struct watch_pass *pass = look->pass;
    struct watched_certificate *certificate = look->in_hand;
    const struct credential *old = &certificate->credential;
    if (loaded)
        check_renewal(pass, old, loaded);
    else if (old->leaf && !pass->problems.has_error)
        report_error(&pass->problems, pass->node.position,
                     "%s no longer holds a server's certificate; copy the file again, or remove it",
                     certificate->path);
    const char *error = watch_pass_take_error(pass);
    if (current_stamp(certificate) != certificate->file.seen_stamp)
        return; /* it was written while it was being read */
    certificate->file.read_stamp = certificate->file.seen_stamp;
    if (loaded && !error) {
        bool is_new = !is_same(old, loaded->credential) || certificate->file.error.length > 0;
        error = keep(certificate, loaded) ? NULL : "out of memory";
        certificate->is_new |= is_new && !error;
        look->has_changed |= certificate->is_new;
    }
    watched_file_set_error(&certificate->file, error, pass);
}

/* Returns whether the certificate's file is to be read now. */
static bool begin_reading(struct look *look, struct watched_certificate *certificate)
{
    look->in_hand = certificate;
    if (certificate->is_pipe ||
        !watched_file_is_due(&certificate->file, current_stamp(certificate), look->pass))
        return false;
    if (watch_pass_can_read(look->pass, certificate->path))
        return true;
    take(NULL, look);
    return false;
}

static void look_at_file(struct look *look, struct watched_certificate *certificate)
{
    struct watch_pass *pass = look->pass;
    if (!begin_reading(look, certificate))
        return;
    const char *key_path = look->item->written->key.path;
    struct certificate_config loaded = {0};
    if (!key_path || watch_pass_can_read(pass, key_path)) {
        loaded.cert = pem_file_read(&pass->reader, &pass->node, certificate->path);
        if (key_path)
            loaded.key = pem_file_read(&pass->reader, &pass->node, key_path);
        load_certificate(&pass->reader, &loaded);
    }
    take(loaded.credential ? &loaded : NULL, look);
}

static void note_search_error(struct look *look)
{
    const char *error = watch_pass_take_error(look->pass);
    if (!look->search_error)
        look->search_error = error;
}

static bool on_listed(const char *path, void *context)
{
    struct look *look = context;
    struct watched_item *item = look->item;
    note_search_error(look);
    struct watched_certificate *certificate = table_get(&item->by_path, slice_of(path));
    if (!certificate && !(certificate = add_path(item, path, look->last_listed->next)))
        return false;
    /* The configuration passed over this file, such as a key or a second copy of a certificate,
     * before the daemon gave up its privileges. */
    if (look->pass->is_first && !certificate->credential.leaf &&
        (look->has_denied_file || access(path, R_OK) != 0))
        certificate->file.read_stamp = current_stamp(certificate);
    certificate->looks_missing = 0;
    look->last_listed = &certificate->link;
    return begin_reading(look, certificate);
}

/* A glob passes over a file in a folder that is closed to the daemon's user, yet it is not gone. */
static void keep_hidden(struct look *look)
{
    LIST_EACH (node, &look->item->certificates) {
        struct watched_certificate *certificate = WATCHED_CERTIFICATE_AT(node);
        if (certificate->looks_missing == 0 || !certificate->credential.leaf ||
            file_stamp(certificate->path) != EACCES)
            continue;
        certificate->looks_missing = 0;
        begin_reading(look, certificate); /* which reports it, unless it was closed all along */
    }
}

static bool has_listed_certificate(const struct watched_item *item)
{
    LIST_EACH (node, &item->certificates) {
        const struct watched_certificate *certificate = WATCHED_CERTIFICATE_AT(node);
        if (certificate->credential.leaf && certificate->looks_missing == 0)
            return true;
    }
    return false;
}

/* A folder that has been emptied is more likely a mishap than a wish, so its certificates stay. */
static void drop_missing(struct look *look)
{
    struct watched_item *item = look->item;
    bool is_empty = !has_listed_certificate(item);
    LIST_EACH (node, &item->certificates) {
        struct watched_certificate *certificate = WATCHED_CERTIFICATE_AT(node);
        bool is_held = certificate->credential.leaf != NULL;
        if (certificate->looks_missing < LOOKS_UNTIL_REMOVED) {
            look->pass->is_settling |= certificate->looks_missing > 0;
        } else if (is_held && is_empty) {
            report_error(&look->pass->problems, look->pass->node.position,
                         "no server's certificate is in %s any more; put one there",
                         item->search.path);
        } else {
            if (is_held)
                log_event(LOG_INFO, ABOUT(EVENT_CERTIFICATE, certificate->path),
                          "%s: stops using %s, which is gone", look->pass->owner,
                          certificate->path);
            look->has_changed |= is_held;
            look->pass->has_news = true;
            remove_certificate(item, certificate);
        }
    }
    note_search_error(look);
}

static void look_at_search(struct look *look)
{
    struct watched_item *item = look->item;
    LIST_EACH (node, &item->certificates)
        WATCHED_CERTIFICATE_AT(node)->looks_missing++;
    struct pem_file place = item->written->cert;
    place.node = &look->pass->node;
    search_again(&look->pass->reader, &place, &(struct search_visitor){on_listed, take, look});
    note_search_error(look);
    keep_hidden(look);

    /* The configuration could list every folder, so an error at the first look comes from the
     * privileges that the daemon has given up since. */
    uint64_t error_id = look->search_error ? hash_bytes(slice_of(look->search_error)) : 0;
    if (look->pass->is_first)
        item->first_search_error = error_id;
    if (!look->search_error)
        drop_missing(look);
    else if (error_id == item->first_search_error)
        look->search_error = NULL;
    watched_file_set_error(&item->search, look->search_error, look->pass);
}

static void note_denied_files(struct look *look)
{
    LIST_EACH (node, &look->item->certificates) {
        struct watched_certificate *certificate = WATCHED_CERTIFICATE_AT(node);
        if (!watch_pass_is_denied(look->pass, certificate->path) &&
            !watch_pass_is_denied(look->pass, certificate->key_path))
            continue;
        look->has_denied_file = true;
        if (file_stamp(certificate->path) == EACCES)
            certificate->file.read_stamp = current_stamp(certificate);
    }
}

bool watched_item_look(struct watched_item *item, struct watch_pass *pass)
{
    struct look look = {item, .pass = pass, .last_listed = &item->certificates};
    if (pass->is_first)
        note_denied_files(&look);
    if (item->written->cert.is_search)
        look_at_search(&look);
    else if (!list_is_empty(&item->certificates))
        look_at_file(&look, WATCHED_CERTIFICATE_AT(item->certificates.next));
    LIST_EACH (node, &item->certificates) {
        struct watched_certificate *certificate = WATCHED_CERTIFICATE_AT(node);
        bool is_valid = is_valid_now(&certificate->credential);
        look.has_changed |= is_valid != certificate->is_valid;
        certificate->is_valid = is_valid;
    }
    return look.has_changed;
}

void watched_item_announce(struct watched_item *item, struct watch_pass *pass)
{
    LIST_EACH (node, &item->certificates) {
        struct watched_certificate *certificate = WATCHED_CERTIFICATE_AT(node);
        if (certificate->is_new && !certificate->is_replaced)
            log_event(
                LOG_INFO, ABOUT(EVENT_CERTIFICATE, certificate->path),
                "%s: took up %s, which expires on %.10s", pass->owner, certificate->path,
                timestamp_of(credential_valid_until(&certificate->credential) * SECOND).string);
        certificate->is_new = false;
    }
}

void watched_item_visit(const struct watched_item *item, watched_visitor *visit, void *context)
{
    if (item->search.error.length > 0)
        visit(
            &(struct watched_status){item->search.path, .error = text_string(&item->search.error)},
            context);
    LIST_EACH (node, &item->certificates) {
        const struct watched_certificate *certificate = WATCHED_CERTIFICATE_AT(node);
        bool is_in_use = certificate->credential.leaf && !certificate->is_replaced;
        if (is_in_use || certificate->file.error.length > 0)
            visit(
                &(struct watched_status){certificate->path, text_string(&certificate->file.error),
                                         .credential = is_in_use ? &certificate->credential : NULL},
                context);
    }
}

void watched_item_finish(struct watched_item *item)
{
    LIST_EACH (node, &item->certificates)
        remove_certificate(item, WATCHED_CERTIFICATE_AT(node));
    table_free(&item->by_path);
    text_free(&item->search.error);
}
