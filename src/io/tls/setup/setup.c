#include "io/tls/setup/setup.h"

#include "base/hash.h"
#include "config/verify/verify.h"
#include "io/tls/setup/certificates.h"
#include "io/tls/setup/load.h"
#include "io/tls/setup/trust.h"

static struct slice list_protocols(struct reader *reader, const struct listener_config *listener)
{
    const struct listener_tls *tls = &listener->tls;
    if (!is_key_set(&tls->section, "alpn"))
        return slice_of(listener->mode == MODE_HTTP ? "\2h2\10http/1.1" : "");
    struct slice list = slice_of("");
    ARRAY_EACH (each, tls->alpn) {
        struct slice name = slice_of(*each ? *each : "");
        if (listener->mode == MODE_HTTP && !slice_is(name, "h2") && !slice_is(name, "http/1.1"))
            report_error(reader->problems, position_of(&tls->section, "alpn"),
                         "an HTTP listener cannot speak '%s'; list h2, http/1.1 or both",
                         name.data);
        list = ARENA_JOIN(reader->arena, list, {&(char){(char)name.length}, 1}, name);
    }
    return list;
}

/* Returns whether OpenSSL accepts them. */
static bool check_ciphers(struct reader *reader, const struct listener_tls *tls)
{
    SSL_CTX *context = tls_context_create(reader->arena, TLS_server_method());
    if (!context)
        return false;
    struct position position = position_of(&tls->section, "ciphers");
    const char *reason = tls_context_set_ciphers(context, tls->ciphers);
    if (reason) {
        report_error(reader->problems, position, "ciphers: %s; 'openssl ciphers' lists their names",
                     reason);
        return false;
    }
    bool has_variable = node_get(tls->section.node, "ciphers")->variable != NULL;
    for (struct slice rest = slice_of(tls->ciphers); rest.length > 0;) {
        struct slice name = slice_trim(slice_split(&rest, ':'));
        if (!tls_cipher_has_effect(name))
            report_warning(reader->problems, position, "'%.*s' has no effect; %s",
                           SLICE_ARGS(has_variable ? shown_text(reader->problems, name) : name),
                           slice_starts_with(slice_from(name, 1), "TLS_")
                               ? "for TLS 1.3, list the suites to keep"
                               : "'openssl ciphers' lists the names of ciphers");
    }
    return true;
}

const struct tls_server *tls_set_up_server(struct reader *reader, struct listener_config *listener)
{
    struct listener_tls *tls = &listener->tls;
    struct tls_server *server = tls_server_create(reader->arena);
    if (!server)
        return NULL;
    server->options = (struct tls_server_options){
        .protocols = list_protocols(reader, listener),
        .ciphers = tls->ciphers && check_ciphers(reader, tls) ? tls->ciphers : NULL,
        .acme_id = tls->acme_id,
        .needs_tls_1_3 = tls->min_version == TLS_1_3,
        .has_tickets = tls->session_tickets,
    };
    tls->trust = load_trust(reader, &tls->client_ca, &tls->client_crl,
                            tls->client_auth == CLIENT_AUTH_REQUIRED);
    load_certificates(reader, tls);
    struct server_context *context = build_context(
        reader, &server->options, &tls->trust, tls->certificates.items, tls->certificates.count);
    if (context)
        tls_server_switch(server, context);
    return server;
}

static uint64_t add_to_id(uint64_t id, const char *text)
{
    return hash_seeded(slice_of(text ? text : ""), id);
}

static void set_trusted_cas(struct reader *reader, const struct backend_tls *tls,
                            struct tls_client *client)
{
    const struct credential *cas = load_chain(reader, &tls->ca);
    if (cas && tls->verify)
        reader->arena->failed |= !tls_context_trust(client->context, cas);
    else if (tls->verify && !tls->ca.path && !tls_client_trust_system(client, &reader->system_cas))
        report_error(reader->problems, tls->section.node->position,
                     "this machine has no bundle of trusted authorities; install ca-certificates, "
                     "or name a file with 'ca'");
}

const struct tls_client *tls_set_up_client(struct reader *reader, struct backend_tls *tls)
{
    struct tls_client *client = tls_client_create(reader->arena);
    if (!client)
        return NULL;
    client->server_name = tls->server_name;
    client->settings_id = add_to_id(add_to_id(tls->verify, tls->server_name), tls->ca.path);
    client->id =
        hash_seeded(tls->own.cert.content, hash_seeded(tls->ca.content, client->settings_id)) | 1;
    set_trusted_cas(reader, tls, client);
    if (load_certificate(reader, &tls->own)) {
        check_dates(reader, &tls->own);
        report_if_unusable(reader, &tls->own.cert,
                           tls_client_set_certificate(client, tls->own.credential));
    }
    return client;
}
