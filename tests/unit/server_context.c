/* Handshakes in memory with a listener's context: certificates from ACME, and TLS-ALPN-01. */
#include "io/tls/server_context.h"

#include <openssl/err.h>

#include "io/tls/acme_certificates.h"
#include "io/tls/acme_challenges.h"
#include "unit.h"

#define CHALLENGE_ONLY "\12" ACME_TLS_PROTOCOL
#define HANDSHAKE_ROUNDS 5

static struct arena arena;

static const struct credential *self_signed(const char *name, long seconds_left)
{
    struct credential *made = credential_keep(&arena, &(struct credential){0});
    made->key = EVP_EC_gen("P-256");
    X509 *leaf = made->leaf = X509_new();
    X509_NAME *subject = X509_get_subject_name(leaf);
    HOLDS(X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (const void *)name, -1, -1, 0) &&
          X509_set_issuer_name(leaf, subject) && X509_gmtime_adj(X509_getm_notBefore(leaf), -999) &&
          X509_gmtime_adj(X509_getm_notAfter(leaf), seconds_left) &&
          X509_set_pubkey(leaf, made->key) && X509_sign(leaf, made->key, EVP_sha256()));
    return made;
}

static void release_context(void *context)
{
    server_context_release(context);
}

static struct server_context *context_with(const char *acme_id, const struct credential *file,
                                           struct client_trust trust)
{
    struct tls_server_options options = {SLICE("\2h2"), .acme_id = acme_id, .has_tickets = true};
    struct server_context *context =
        arena_adopt(&arena, server_context_create(&options, &trust), release_context);
    HOLDS(!file ||
          (!server_context_add(context, file, true) && server_context_set_default(context, file)));
    return context;
}

static void free_ssl(void *ssl)
{
    SSL_free(ssl);
}

struct peers {
    SSL *client;
    SSL *server;
};

static struct peers shake_hands(const struct server_context *context, const char *name,
                                const char *protocols, int version)
{
    struct peers peers = {
        arena_adopt(&arena, SSL_new(tls_context_create(&arena, TLS_client_method())), free_ssl),
        arena_adopt(&arena, SSL_new(context->ssl), free_ssl)};
    BIO *ends[2];
    HOLDS(BIO_new_bio_pair(&ends[0], 0, &ends[1], 0));
    SSL_set_bio(peers.client, ends[0], ends[0]);
    SSL_set_bio(peers.server, ends[1], ends[1]);
    SSL_set_connect_state(peers.client);
    SSL_set_accept_state(peers.server);
    HOLDS(SSL_set_max_proto_version(peers.client, version) &&
          SSL_set_tlsext_host_name(peers.client, name) &&
          SSL_set_alpn_protos(peers.client, (const void *)protocols, strlen(protocols)) == 0);
    for (int round = 0; round < HANDSHAKE_ROUNDS; round++) {
        char byte;
        SSL_read(peers.client, &byte, 1); /* which also takes in a ticket */
        SSL_do_handshake(peers.server);
    }
    ERR_clear_error();
    return peers;
}

static bool has_presented(struct peers peers, const struct credential *expected)
{
    return SSL_is_init_finished(peers.server) &&
           X509_cmp(SSL_get0_peer_certificate(peers.client), expected->leaf) == 0;
}

static bool presents(const struct server_context *context, const char *name,
                     const struct credential *expected)
{
    return has_presented(shake_hands(context, name, "\2h2", TLS1_3_VERSION), expected);
}

static void finish(void)
{
    acme_certificates_keep_only(NULL, 0);
    arena_free(&arena);
}

TEST(a_name_fails_until_it_is_issued_and_other_sites_are_served)
{
    const struct credential *file = self_signed("file.test", 999);
    const struct credential *issued = self_signed("a.test", 999);
    struct server_context *context = context_with("a.test", file, (struct client_trust){0});
    struct peers refused = shake_hands(context, "a.test", "\2h2", TLS1_3_VERSION);
    HOLDS(!SSL_is_init_finished(refused.server));
    HOLDS(handshake_case_of(refused.server) == HANDSHAKE_NOT_ISSUED);
    HOLDS(!acme_certificate_install("a.test", issued));
    HOLDS(presents(context, "A.test.", issued));
    HOLDS(presents(context, "file.test", file) && presents(context, NULL, file));
    HOLDS(presents(context_with("a.test", NULL, (struct client_trust){0}), NULL, issued));
    finish();
}

TEST(a_file_serves_a_name_while_acme_has_no_valid_certificate)
{
    const struct credential *file = self_signed("a.test", 999);
    const struct credential *issued = self_signed("a.test", 999);
    struct server_context *context = context_with("a.test", file, (struct client_trust){0});
    HOLDS(presents(context, "a.test", file));
    HOLDS(!acme_certificate_install("a.test", issued) && presents(context, "a.test", issued));
    HOLDS(!acme_certificate_install("a.test", self_signed("a.test", -9)));
    HOLDS(presents(context, "a.test", file));
    finish();
}

TEST(the_certificate_of_an_earlier_list_stands_in_until_it_is_replaced)
{
    const char *id = "a.test,b.test";
    const struct credential *earlier = self_signed("b.test", 999);
    const struct credential *later = self_signed("b.test", 99);
    struct server_context *context = context_with(id, NULL, (struct client_trust){0});
    HOLDS(!acme_certificate_install("b.test", earlier));
    acme_certificates_keep_only(&id, 1);
    HOLDS(presents(context, "b.test", earlier) && !presents(context, "a.test", earlier));
    HOLDS(!acme_certificate_install(id, later) && presents(context, "b.test", later));
    acme_certificates_keep_only(&id, 1);
    HOLDS(acme_certificate_status("b.test", &arena).expires_at == 0);
    finish();
}

static const int versions[] = {TLS1_2_VERSION, TLS1_3_VERSION};

TEST_EACH(only_a_pending_challenge_passes_client_ca_and_it_gets_no_ticket, versions)
{
    const struct credential *answer = self_signed("a.test", 999);
    struct credential *authorities = credential_keep(&arena, &(struct credential){0});
    authorities->chain = sk_X509_new_null();
    HOLDS(sk_X509_push(authorities->chain, X509_dup(self_signed("root", 999)->leaf)));
    struct server_context *context = context_with(
        NULL, self_signed("a.test", 999), (struct client_trust){authorities, .is_required = true});
    HOLDS(tls_challenge_add("a.test", answer));

    struct peers peers = shake_hands(context, "A.test", CHALLENGE_ONLY, versions[_i]);
    const unsigned char *protocol;
    unsigned length;
    SSL_get0_alpn_selected(peers.client, &protocol, &length);
    ASSERT_SLICE(((struct slice){(const char *)protocol, length}), ACME_TLS_PROTOCOL);
    HOLDS(has_presented(peers, answer) && handshake_case_of(peers.server) == HANDSHAKE_CHALLENGE);
    HOLDS(!SSL_SESSION_is_resumable(SSL_get0_session(peers.client)));

    const char *others[][2] = {{"a.test", CHALLENGE_ONLY "\2h2"}, {"b.test", CHALLENGE_ONLY}};
    for (size_t i = 0; i < LENGTH_OF(others); i++)
        HOLDS(!SSL_is_init_finished(
            shake_hands(context, others[i][0], others[i][1], versions[_i]).server));
    tls_challenge_remove("a.test");
    HOLDS(
        !SSL_is_init_finished(shake_hands(context, "a.test", CHALLENGE_ONLY, versions[_i]).server));
    finish();
}
