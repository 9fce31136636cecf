/* Checks the TLS settings, and builds the TLS contexts through the hooks in config.h. */
#include <stdlib.h>

#include "base/hash.h"
#include "config/schema/schema.h"
#include "config/verify/verify.h"

static bool is_loading(const struct reader *reader)
{
    return reader->purpose == CONFIG_TO_SERVE && !reader->arena->failed;
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* The order of the names does not matter, so changing it orders no new certificate. */
static void settle_acme_names(struct reader *reader, struct listener_tls *tls)
{
    size_t valid = 0;
    ARRAY_EACH (name, tls->acme) {
        if (*name)
            tls->acme.items[valid++] = *name;
    }
    tls->acme.count = 0;
    if (valid == 0)
        return;
    qsort(tls->acme.items, valid, sizeof *tls->acme.items, by_text);
    struct text id = {0};
    for (size_t i = 0; i < valid; i++) {
        const char *name = tls->acme.items[i];
        if (i > 0 && strcmp(name, tls->acme.items[tls->acme.count - 1]) == 0)
            continue;
        tls->acme.items[tls->acme.count++] = name;
        text_printf(&id, "%s%s", i > 0 ? "," : "", name);
    }
    tls->acme_id = arena_copy(reader->arena, text_slice(&id));
    reader->arena->failed |= id.failed;
    text_free(&id);
    if (tls->acme.count > ACME_MAX_NAMES)
        report_error(reader->problems, position_of(&tls->section, "acme"),
                     "acme has %zu names, and one certificate holds at most %d; list fewer",
                     tls->acme.count, ACME_MAX_NAMES);
}

static void require_certificate(struct reader *reader, const struct listener_tls *tls)
{
    const struct node *map = tls->section.node;
    if (tls->certificates.count > 0 || tls->acme.count > 0 ||
        (map->kind != NODE_MAP && map->kind != NODE_EMPTY) ||
        is_misspelt_in(&listener_tls_section, map, "certificates") ||
        is_misspelt_in(&listener_tls_section, map, "acme"))
        return;
    const char *key = is_key_set(&tls->section, "acme") ? "acme" : "certificates";
    if (is_key_set(&tls->section, key))
        report_error(reader->problems, position_of(&tls->section, key),
                     "%s is empty; give at least one", key);
    else
        report_error(reader->problems, map->position,
                     "this tls section has no 'certificates'; add it, such as [{cert: site.pem, "
                     "key: site.key}], or get one with acme: [example.com]");
}

void verify_listener_tls(struct reader *reader, struct listener_config *listener)
{
    struct listener_tls *tls = &listener->tls;
    if (!tls->section.is_present)
        return;
    require_certificate(reader, tls);
    settle_acme_names(reader, tls);
    ARRAY_EACH (certificate, tls->certificates) {
        certificate->section.name =
            certificate->cert.node
                ? arena_copy(reader->arena, slice_of(certificate->cert.node->text))
                : "";
        if (certificate->cert.is_search)
            refuse_if_set(reader, &certificate->section, "key",
                          "is for one certificate, and those of a folder or glob have their keys "
                          "beside them; remove it");
    }
    if (is_key_set(&tls->section, "client_auth") && !is_key_set(&tls->section, "client_ca"))
        report_error(reader->problems, position_of(&tls->section, "client_auth"),
                     "client_auth needs authorities to verify against; add client_ca");
    if (!is_key_set(&tls->section, "client_ca"))
        refuse_if_set(reader, &tls->section, "client_crl",
                      "needs the authorities that signed it; add client_ca");
    tls->policy = hash_seeded(tls->client_ca.content, tls->client_auth) | 1;
    tls->server = is_loading(reader) ? reader->hooks->set_up_tls_server(reader, listener) : NULL;
}

static const struct tls_client *build_client(struct reader *reader, struct backend_tls *tls)
{
    if (is_key_set(&tls->section, "key") && !is_key_set(&tls->section, "cert"))
        report_error(reader->problems, position_of(&tls->section, "key"),
                     "a key needs its certificate; add cert");
    if (!tls->verify && is_key_set(&tls->section, "ca"))
        report_warning(reader->problems, position_of(&tls->section, "ca"),
                       "ca has no effect, since verify is false; remove one of them");
    return tls->enabled && is_loading(reader) ? reader->hooks->set_up_tls_client(reader, tls)
                                              : NULL;
}

/* Health checks use the pool's TLS context, unless they have TLS settings of their own. Agent
 * checks use TLS only if they ask for it. */
void verify_pool_tls(struct reader *reader, struct pool_config *pool)
{
    struct backend_tls *for_checks = &pool->health.tls;
    if (pool->tls.section.is_present)
        pool->tls.client = build_client(reader, &pool->tls);
    bool is_plain_yes = for_checks->section.is_present && for_checks->enabled &&
                        for_checks->section.node->kind == NODE_TEXT;
    if (!for_checks->section.is_present || (is_plain_yes && pool->tls.client))
        for_checks->client =
            pool->health.type == HEALTH_AGENT && !is_plain_yes ? NULL : pool->tls.client;
    else
        for_checks->client = build_client(reader, for_checks);
}

/* The collector's URL says whether to use TLS, and the section only says how. */
void verify_tracing_tls(struct reader *reader, struct tracing_config *tracing)
{
    struct backend_tls *tls = &tracing->tls;
    if (!tracing->otlp.text)
        return;
    if (tls->section.is_present && tls->enabled != tracing->otlp.is_secure) {
        refuse_if_set(reader, &tracing->section, "tls",
                      "disagrees with the scheme of otlp; remove it, or change the scheme");
        return;
    }
    if (!tls->section.is_present)
        *tls = (struct backend_tls){.section.node = node_get(tracing->section.node, "otlp"),
                                    .enabled = tracing->otlp.is_secure,
                                    .verify = true};
    if (!tls->section.node) /* the URL stands for the whole section */
        tls->section.node = tracing->section.node;
    tls->client = build_client(reader, tls);
}
