#include "io/tls/setup/certificates.h"

#include <stdlib.h>

#include "config/verify/verify.h"
#include "io/tls/setup/load.h"
#include "io/tls/setup/search.h"

/* One file may hold two certificates, each listed with its own key. */
static const char *identity_of(struct reader *reader, const struct certificate_config *certificate)
{
    const char *key = certificate->key.path;
    return ARENA_JOIN(reader->arena, slice_of(certificate->cert.path), SLICE("\n"),
                      slice_of(key ? key : ""))
        .data;
}

/* Several sites may name one file, and a reload's diff needs a different name for each item. */
static void drop_repeats(struct reader *reader, struct listener_tls *tls)
{
    struct table paths = {0};
    struct table names = {0};
    size_t kept = 0;
    ARRAY_EACH (certificate, tls->certificates) {
        if (!certificate->credential ||
            find_or_insert(reader, &paths, identity_of(reader, certificate), tls))
            continue;
        if (find_or_insert(reader, &names, certificate->section.name, tls))
            certificate->section.name = certificate->cert.path;
        tls->certificates.items[kept++] = *certificate;
    }
    tls->certificates.count = kept;
    table_free(&paths);
    table_free(&names);
}

static void load_all(struct reader *reader, struct listener_tls *tls)
{
    struct text all = {0};
    for (size_t item = 0; item < tls->certificates.count; item++) {
        struct certificate_config *written = &tls->certificates.items[item];
        size_t start = all.length;
        if (written->cert.is_search) {
            search_certificates(reader, &written->cert, &all);
        } else {
            load_certificate(reader, written);
            text_add(&all, (struct slice){(const char *)written, sizeof *written});
        }
        for (; start < all.length; start += sizeof *written)
            ((struct certificate_config *)(all.data + start))->item = item;
    }
    reader->arena->failed |= all.failed;
    if (ARENA_ARRAY(reader->arena, tls->certificates,
                    all.length / sizeof *tls->certificates.items) &&
        all.data) {
        memcpy(tls->certificates.items, all.data, all.length);
        tls->certificates.count = all.length / sizeof *tls->certificates.items;
    }
    text_free(&all);
}

/* The order in which certificates claim their names: valid ones first, then as the file lists them,
 * and within one folder or glob the one that expires last. Then a longer chain comes first, as for
 * two copies of one certificate. */
static int by_preference(const void *left, const void *right)
{
    const struct certificate_config *a = *(const struct certificate_config *const *)left;
    const struct certificate_config *b = *(const struct certificate_config *const *)right;
    if (a->is_valid != b->is_valid)
        return a->is_valid ? -1 : 1;
    if (a->item != b->item)
        return a->item < b->item ? -1 : 1;
    if (a->expires_at != b->expires_at)
        return a->expires_at > b->expires_at ? -1 : 1;
    int longer = sk_X509_num(b->credential->chain) - sk_X509_num(a->credential->chain);
    if (longer != 0)
        return longer;
    return (a > b) - (a < b);
}

void load_certificates(struct reader *reader, struct listener_tls *tls)
{
    tls->written.items = tls->certificates.items;
    tls->written.count = tls->certificates.count;
    load_all(reader, tls);
    drop_repeats(reader, tls);
    ARRAY_EACH (certificate, tls->certificates)
        check_dates(reader, certificate);
}

/* The first certificate; of a folder or glob, the first that is valid. */
static const struct certificate_config *default_of(const struct certificate_config *all,
                                                   size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (all[i].item == all[0].item && all[i].is_valid)
            return &all[i];
    }
    return all;
}

static void add_all(struct reader *reader, struct server_context *context,
                    struct certificate_config *all, size_t count)
{
    const struct certificate_config **order = arena_allocate(reader->arena, count, sizeof(void *));
    if (!order)
        return;
    for (size_t i = 0; i < count; i++)
        order[i] = &all[i];
    qsort(order, count, sizeof(void *), by_preference);
    for (size_t i = 0; i < count; i++)
        report_if_unusable(reader, &order[i]->cert,
                           server_context_add(context, order[i]->credential, order[i]->is_valid));
    if (reader->problems->has_error)
        return;
    reader->arena->failed |=
        !server_context_set_default(context, default_of(all, count)->credential);
    for (size_t i = 0; i < count; i++)
        all[i].is_replaced = !cert_table_presents(&context->certificates, all[i].credential);
}

struct server_context *build_context(struct reader *reader,
                                     const struct tls_server_options *options,
                                     const struct client_trust *trust,
                                     struct certificate_config *certificates, size_t count)
{
    struct server_context *context = server_context_create(options, trust);
    if (context && count > 0)
        add_all(reader, context, certificates, count);
    reader->arena->failed |= !context || context->arena.failed;
    if (!reader->arena->failed && !reader->problems->has_error)
        return context;
    server_context_release(context);
    return NULL;
}
