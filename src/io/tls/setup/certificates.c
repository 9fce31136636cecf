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
 * and within one folder or glob the one that expires last. */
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
    return (a > b) - (a < b);
}

/* The first certificate; of a folder or glob, the first that is valid. */
static const struct certificate_config *default_of(const struct listener_tls *tls)
{
    const struct certificate_config *first = tls->certificates.items;
    ARRAY_EACH (certificate, tls->certificates) {
        if (certificate->item == first->item && certificate->is_valid)
            return certificate;
    }
    return first;
}

void set_up_certificates(struct reader *reader, struct listener_tls *tls, struct tls_server *server)
{
    load_all(reader, tls);
    drop_repeats(reader, tls);
    ARRAY_OF(const struct certificate_config *) order;
    if (tls->certificates.count == 0 ||
        !(order.items = arena_allocate(reader->arena, tls->certificates.count, sizeof(void *))))
        return;
    order.count = 0;
    ARRAY_EACH (certificate, tls->certificates) {
        check_dates(reader, certificate);
        order.items[order.count++] = certificate;
    }
    qsort(order.items, order.count, sizeof(void *), by_preference);
    ARRAY_EACH (each, order)
        report_if_unusable(reader, &(*each)->cert,
                           tls_server_add(server, (*each)->credential, (*each)->is_valid));
    if (reader->problems->has_error)
        return;
    reader->arena->failed |= !tls_server_set_default(server, default_of(tls)->credential);
    ARRAY_EACH (certificate, tls->certificates)
        certificate->is_replaced = !tls_server_presents(server, certificate->credential);
}
