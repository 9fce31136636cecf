#include "daemon/certificate_list.h"

#include <math.h>

#include "io/tls/acme_certificates.h"
#include "io/tls/setup/trust.h"

#define ACME_PREFIX "acme:"
#define DAYS_TO_WARN_OF 14 /* this and the next are as in monitoring/alerts.yaml */
#define SHARE_TO_WARN_OF 0.25

struct builder {
    struct certificate_list list;
    struct table by_file[2]; /* one file may be both a certificate and client trust */
    struct text names;
};

static void count_status(const struct watched_status *status UNUSED, void *count)
{
    ++*(size_t *)count;
}

/* Returns NULL if memory ran out. */
static struct certificate_snapshot *entry_for(struct builder *builder, struct slice file,
                                              enum certificate_source source)
{
    struct certificate_list *list = &builder->list;
    struct table *seen = &builder->by_file[source >= SOURCE_CLIENT_CA];
    struct certificate_snapshot *entry = table_get(seen, file);
    if (entry)
        return entry;
    entry = &list->entries.items[list->entries.count];
    *entry = (struct certificate_snapshot){arena_copy(&list->arena, file), source, .names = ""};
    if (!entry->file || !table_put(seen, slice_of(entry->file), entry)) {
        list->arena.failed = true;
        return NULL;
    }
    list->entries.count++;
    return entry;
}

static void add_name(struct slice name, void *context)
{
    struct text *names = context;
    size_t start = names->length;
    text_add_printable(names, name);
    struct slice added = slice_from(text_slice(names), start);
    for (struct slice rest = {text_string(names), start}; rest.length > 0;) {
        if (slice_equal(slice_split(&rest, '\n'), added)) {
            text_truncate(names, start);
            return;
        }
    }
    text_add_string(names, "\n");
}

static void keep_names(struct builder *builder, struct certificate_snapshot *entry)
{
    entry->names = ARENA_JOIN(&builder->list.arena, text_slice(&builder->names)).data;
    builder->list.arena.failed |= builder->names.failed;
    text_clear(&builder->names);
}

/* Of several certificates in one file, the dates are those of the first to expire. */
static void add_status(const struct watched_status *status, void *context)
{
    static const enum certificate_source sources[] = {[WATCHED_CERTIFICATE] = SOURCE_FILE,
                                                      [WATCHED_CLIENT_CA] = SOURCE_CLIENT_CA,
                                                      [WATCHED_CLIENT_CRL] = SOURCE_CLIENT_CRL};
    struct builder *builder = context;
    struct arena *arena = &builder->list.arena;
    struct text path = {0}; /* Prometheus refuses all of a page that is not UTF-8 */
    text_add_printable(&path, slice_of(status->path));
    struct certificate_snapshot *entry =
        entry_for(builder, text_slice(&path), sources[status->kind]);
    arena->failed |= path.failed;
    text_free(&path);
    if (!entry)
        return;
    if (status->error[0] && !entry->error)
        entry->error = arena_copy(arena, slice_of(status->error));

    struct validity dates = crls_dates(status->crls);
    text_add_string(&builder->names, entry->names);
    for (int i = 0; i < sk_X509_CRL_num(status->crls); i++) {
        const X509_NAME *issuer = X509_CRL_get_issuer(sk_X509_CRL_value(status->crls, i));
        add_name(slice_of(distinguished_name(arena, issuer)), &builder->names);
    }
    if (status->credential) {
        credential_each_name(status->credential, add_name, &builder->names);
        dates = (struct validity){credential_valid_from(status->credential),
                                  credential_valid_until(status->credential)};
    }
    keep_names(builder, entry);
    if (dates.expires_at != 0 && (entry->expires_at == 0 || dates.expires_at < entry->expires_at)) {
        entry->valid_from = dates.valid_from;
        entry->expires_at = dates.expires_at;
    }
}

static void add_acme(struct builder *builder, const struct listener_tls *tls)
{
    struct slice file =
        ARENA_JOIN(&builder->list.arena, SLICE(ACME_PREFIX), slice_of(tls->acme_id));
    struct certificate_snapshot *entry = entry_for(builder, file, SOURCE_ACME);
    if (!entry)
        return;
    ARRAY_EACH (name, tls->acme)
        add_name(slice_of(*name), &builder->names);
    keep_names(builder, entry);
}

struct certificate_list certificate_list_of(const struct config *config,
                                            const struct tls_watch *files)
{
    if (!files)
        return (struct certificate_list){.arena.failed = true};
    struct builder builder = {0};
    size_t most = config->listeners.count;
    tls_watch_visit(files, count_status, &most);
    if (ARENA_ARRAY(&builder.list.arena, builder.list.entries, most)) {
        ARRAY_EACH (listener, config->listeners) {
            if (listener->tls.acme_id)
                add_acme(&builder, &listener->tls);
        }
        tls_watch_visit(files, add_status, &builder);
    }
    table_free(&builder.by_file[0]);
    table_free(&builder.by_file[1]);
    text_free(&builder.names);
    return builder.list;
}

static void add_acme_status(struct certificate_snapshot *entry, struct arena *arena)
{
    struct acme_certificate_status status =
        acme_certificate_status(entry->file + strlen(ACME_PREFIX), arena);
    entry->valid_from = status.valid_from;
    entry->expires_at = status.expires_at;
    entry->next_try = status.next_try;
    entry->error = status.error[0] ? status.error : NULL;
}

/* A short-lived certificate is late only in the last quarter of its life. */
static bool expires_soon(const struct certificate_snapshot *entry)
{
    double lifetime_days = difftime(entry->expires_at, entry->valid_from) / to_seconds(DAY);
    return entry->days_left < DAYS_TO_WARN_OF &&
           entry->days_left < lifetime_days * SHARE_TO_WARN_OF;
}

void certificate_list_report(const struct certificate_list *list, struct snapshot *snapshot)
{
    if (!ARENA_ARRAY(&snapshot->arena, snapshot->certificates, list->entries.count))
        return;
    time_t now = time(NULL);
    ARRAY_EACH (listed, list->entries) {
        struct certificate_snapshot *entry =
            &snapshot->certificates.items[snapshot->certificates.count++];
        *entry = *listed;
        if (entry->source == SOURCE_ACME)
            add_acme_status(entry, &snapshot->arena);
        entry->days_left =
            entry->expires_at == 0 ? NAN : difftime(entry->expires_at, now) / to_seconds(DAY);
        entry->expires_soon = expires_soon(entry);
    }
}
