#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "base/utf8.h"
#include "unit.h"
#include "upstream/health/check.h"

#define NONCE "abcdefghijklmnopqrst"
#define GREETING                                                \
    "\x47\0\0\0\x0a"                                            \
    "1.2\0....abcdefgh\0\xff\xf7................ijklmnopqrst\0" \
    "mysql_native_password\0"
#define LOGGED_IN GREETING "\x07\0\0\x02\0\0\0\0\0\0\0"
#define COLUMNS "\1\0\0\1\2\1\0\0\2\3\1\0\0\3\3\5\0\0\4\xfe\0\0\0\0"
#define DENIED GREETING "\x0b\0\0\x02\xff\x15\x04#28000no"
#define COM_QUIT "\1\0\0\0\1"

#define AUTH_OK "R\0\0\0\x08\0\0\0\0"
#define READY AUTH_OK "S\0\0\0\x08k\0v\0Z\0\0\0\5I"
#define OFFERS_SCRAM "R\0\0\0\x17\0\0\0\x0aSCRAM-SHA-256\0\0"
#define TERMINATE "X\0\0\0\4"

#define MASTER_AT(host) "*2\r\n$" host "\r\n$4\r\n6379\r\n"

/* The check's settings. A user has the password "secret". */
#define AS(kind, wanted)                                                         \
    {                                                                            \
        .type = HEALTH_##kind, .role = ROLE_##wanted, .login = { "u", "secret" } \
    }
#define NO_LOGIN(kind, wanted)                       \
    {                                                \
        .type = HEALTH_##kind, .role = ROLE_##wanted \
    }

/* clang-format off */
static const struct {
    struct health_config health;
    struct slice answer;
    bool passes;
    const char *reason;
    struct slice last_sent;
} dialogues[] = {
    {AS(MYSQL, ANY), BYTES(LOGGED_IN), true, "signed in", BYTES(COM_QUIT)},
    {AS(MYSQL, PRIMARY), BYTES(LOGGED_IN COLUMNS "\4\0\0\5\0010\0010"), true, "a primary",
     BYTES(COM_QUIT)},
    {AS(MYSQL, PRIMARY), BYTES(LOGGED_IN COLUMNS "\6\0\0\5\3OFF\0010"), true, "a primary", {0}},
    {AS(MYSQL, PRIMARY), BYTES(LOGGED_IN COLUMNS "\4\0\0\5\0010\0011"), false, "a replica",
     BYTES(COM_QUIT)},
    {AS(MYSQL, REPLICA), BYTES(LOGGED_IN COLUMNS "\5\0\0\5\2ON\0010"), true, "a replica", {0}},
    {AS(MYSQL, REPLICA), BYTES(LOGGED_IN COLUMNS "\2\0\0\5\xfb\xfb"), false, "not in MySQL's", {0}},
    {AS(MYSQL, PRIMARY), BYTES(LOGGED_IN "\5\0\0\1\xff\x17\x04no"), false, "error 1047: no",
     BYTES(COM_QUIT)},
    {AS(MYSQL, ANY), BYTES("\7\0\0\0\xff\x10\x04" "a\nb\xff"), false, "error 1040: a\\x0ab\\xff", {0}},
    {AS(MYSQL, ANY), BYTES(DENIED), false, "1045: no; check health.user", {0}},
    {NO_LOGIN(MYSQL, ANY), BYTES(DENIED), true, "it accepts connections", {0}},
    {AS(MYSQL, ANY), BYTES(GREETING "\x16\0\0\2\xfemysql_clear_password\0"), false,
     "the plugin 'mysql_clear_password'", {0}},
    {AS(MYSQL, ANY), BYTES(GREETING "\2\0\0\2\1\4"), false, "cannot be followed", {0}},
    {AS(MYSQL, ANY), BYTES(GREETING "\7\0\0\7\0\0\0\0\0\0\0"), false, "not in MySQL's", {0}},
    {AS(MYSQL, ANY), BYTES("SSH-2.0-x\r\n"), false, "not in MySQL's", {0}},
    {AS(MYSQL, ANY), BYTES(GREETING), false, NO_WHOLE_ANSWER, {0}},
    {{.type = HEALTH_MYSQL, .uses_starttls = true}, BYTES(GREETING), false, "offers no TLS", {0}},

    {AS(POSTGRES, ANY), BYTES(READY), true, "signed in", BYTES(TERMINATE)},
    {AS(POSTGRES, REPLICA), BYTES(READY "T\0\0\0\4D\0\0\0\x0b\0\1\0\0\0\1t"), true, "a replica",
     BYTES(TERMINATE)},
    {AS(POSTGRES, REPLICA), BYTES(READY "D\0\0\0\x0b\0\1\0\0\0\1f"), false, "a primary",
     BYTES(TERMINATE)},
    {AS(POSTGRES, PRIMARY), BYTES(READY "D\0\0\0\x0a\0\1\xff\xff\xff\xff"), false, "not in Post", {0}},
    {AS(POSTGRES, ANY), BYTES("E\0\0\0\x13" "C57P03\0Mwait\0\0\0"), false, "it says: wait", {0}},
    {NO_LOGIN(POSTGRES, ANY), BYTES("E\0\0\0\x13" "C57P03\0Mwait\0\0\0"), false, "wait", {0}},
    {NO_LOGIN(POSTGRES, ANY), BYTES("E\0\0\0\x0c" "C28000\0\0"), true, "accepts", {0}},
    {NO_LOGIN(POSTGRES, ANY), BYTES(OFFERS_SCRAM), true, "accepts", {0}},
    /* "md5" and md5(md5("secret" "u") "salt") */
    {AS(POSTGRES, ANY), BYTES("R\0\0\0\x0c\0\0\0\5salt"), false, NO_WHOLE_ANSWER,
     BYTES("p\0\0\0\x28md5f0e7c406521852962c8b0cf264d8bcbd\0")},
    {AS(POSTGRES, ANY), BYTES("R\0\0\0\x08\0\0\0\7"), false, "a way to sign in that checks lack", {0}},
    {AS(POSTGRES, ANY), BYTES(OFFERS_SCRAM READY), false, "not in Post", {0}},
    {AS(POSTGRES, ANY), BYTES("Z\0\0\0\5I"), false, "not in Post", {0}},
    {AS(POSTGRES, ANY), BYTES("HTTP/1.1 400 Bad Request\r\n"), false, "not in Post", {0}},

    {NO_LOGIN(REDIS, ANY), BYTES("+PONG\r\n"), true, "PING", {0}},
    {AS(REDIS, PRIMARY), BYTES("+OK\r\n+PONG\r\n$13\r\nrole:master\r\n\r\n"), true, "a master", {0}},
    {NO_LOGIN(REDIS, PRIMARY), BYTES("+PONG\r\n$15\r\nx_role:master\r\n\r\n"), false, "neither", {0}},
    {NO_LOGIN(REDIS, PRIMARY), BYTES("+PONG\r\n$99999999\r\n"), false, "not in Redis's", {0}},
    {AS(REDIS, ANY), BYTES("-ERR unknown command AUTH secret\r\n"), false, "it refused AUTH", {0}},
    {AS(REDIS, ANY), BYTES("-ERR max number of clients reached\r\n"), false, "max number", {0}},
    {AS(REDIS, ANY), BYTES("*3\r\n$4\r\nAUTH\r\n$6\r\nsecret\r\n"), false, "not in Redis's", {0}},

    {NO_LOGIN(SENTINEL, ANY), BYTES(MASTER_AT("7\r\nfd00::1")), true, "fd00::1 port 6379", {0}},
    {NO_LOGIN(SENTINEL, ANY), BYTES(MASTER_AT("9\r\nFD00:0::1")), true, "it names", {0}},
    {NO_LOGIN(SENTINEL, ANY), BYTES(MASTER_AT("2\r\nDB")), true, "it names", {0}},
    {NO_LOGIN(SENTINEL, ANY), BYTES(MASTER_AT("7\r\nfd00::2")), false, "it names", {0}},
    {NO_LOGIN(SENTINEL, ANY), BYTES(MASTER_AT("3\r\ndb2")), false, "it names", {0}},
    {NO_LOGIN(SENTINEL, ANY), BYTES("*2\r\n$2\r\ndb\r\n$5\r\n71915\r\n"), false, "not in Redis's", {0}},
    {NO_LOGIN(SENTINEL, ANY), BYTES("*-1\r\n"), false, "no such master", {0}},
};
/* clang-format on */

static void assert_dialogue(size_t index, size_t bytes_at_a_time)
{
    const struct health_config *health = &dialogues[index].health;
    struct slice answer = dialogues[index].answer;
    struct ip ip;
    HOLDS(ip_parse(slice_of("fd00::1"), &ip));
    struct backend_config backend = {.address = {.host = "db.", .address = address_of(&ip, 6379)}};
    struct check_progress progress = {0};
    struct scram_key key = {0};
    struct check_outcome outcome = {.progress = &progress, .backend = &backend, .scram_key = &key};
    const struct check_kind *kind = check_kind_of(health);
    bool is_decided = false;
    for (size_t length = 0; !is_decided && length <= answer.length; length += bytes_at_a_time)
        is_decided = kind->evaluate(health, (struct slice){answer.data, length}, false, &outcome);
    HOLDS(is_decided || kind->evaluate(health, answer, true, &outcome));

    ck_assert_msg(outcome.passed == dialogues[index].passes &&
                      strstr(outcome.reason, dialogues[index].reason),
                  "passed is %d: %s", outcome.passed, outcome.reason);
    struct slice sent = text_slice(&progress.to_send);
    struct slice last = dialogues[index].last_sent;
    HOLDS(sent.length >= last.length);
    HOLDS(slice_equal(slice_from(sent, sent.length - last.length), last));
    HOLDS(!strstr(outcome.reason, "secret") && !memmem(sent.data, sent.length, "secret", 6));
    text_free(&progress.to_send);
}

TEST_EACH(a_databases_answer_gives_one_verdict_however_it_is_split, dialogues)
{
    assert_dialogue(_i, 1);
    assert_dialogue(_i, dialogues[_i].answer.length);
}

TEST(a_mysql_login_cannot_be_made_to_go_on_for_ever)
{
    struct health_config health = AS(MYSQL, ANY);
    struct text answer = {0};
    text_add(&answer, (struct slice)BYTES(GREETING));
    for (int sequence = 2; sequence < 200; sequence += 2) {
        text_add(&answer, (struct slice)BYTES("\x2b\0\0"));
        text_add_repeated(&answer, (char)sequence, 1);
        text_add(&answer, (struct slice)BYTES("\xfemysql_native_password\0" NONCE));
    }
    struct check_progress progress = {0};
    struct backend_config backend = {0};
    struct check_outcome outcome = {.progress = &progress, .backend = &backend};
    HOLDS(mysql_check.evaluate(&health, text_slice(&answer), false, &outcome) && !outcome.passed);
    HOLDS(progress.consumed > answer.length / 20 && progress.consumed < answer.length / 5);
    text_free(&progress.to_send);
    text_free(&answer);
}

static const struct {
    const char *plugin;
    struct slice scramble;
} scrambles[] = {
    {"mysql_native_password",
     BYTES("\x88\x17\xc5\x0f\xa7\x79\xda\xef\x01\x0e\xe7\x57\x78\x25\xb0\x84\x7d\xf9\x84\x2e")},
    {"caching_sha2_password",
     BYTES("\xc7\x6e\x28\x98\x61\x2a\x4c\xf0\x42\xc7\x7f\xa8\xc4\x70\x2c\x4c"
           "\x64\xc0\xc2\xc5\x57\xc5\x3c\x4d\x75\x59\x5a\xaa\x6a\xba\xe8\x09")},
};

TEST_EACH(a_mysql_scramble_is_as_the_protocol_defines_it, scrambles)
{
    struct mysql_login login = {0};
    struct text out = {0};
    memcpy(login.nonce, NONCE, sizeof login.nonce);
    HOLDS(mysql_auth_choose(&login, slice_of(scrambles[_i].plugin)));
    mysql_auth_begin(&login, "", &out);
    ck_assert_uint_eq(out.length, 0);
    mysql_auth_begin(&login, "secret", &out);
    HOLDS(slice_equal(text_slice(&out), scrambles[_i].scramble));
    text_free(&out);
}

TEST(without_tls_a_mysql_password_is_encrypted_for_the_servers_key)
{
    static const char password[] = "longer than the twenty bytes of a nonce";
    struct mysql_login login = {.plugin = MYSQL_CACHING_SHA2_PASSWORD};
    struct text out = {0};
    memcpy(login.nonce, NONCE, sizeof login.nonce);
    HOLDS(mysql_auth_continue(&login, password, slice_of("\4"), &out));
    ASSERT_SLICE(text_slice(&out), "\2");
    text_clear(&out);
    struct mysql_login misled = login;
    HOLDS(!mysql_auth_continue(&misled, password, slice_of("no key"), &out) && out.length == 0);

    EVP_PKEY *key = EVP_RSA_gen(1024);
    BIO *bio = BIO_new(BIO_s_mem());
    HOLDS(key && bio && PEM_write_bio_PUBKEY(bio, key));
    char *pem;
    size_t pem_length = BIO_get_mem_data(bio, &pem);
    HOLDS(mysql_auth_continue(&login, password, (struct slice){pem, pem_length}, &out));

    unsigned char plain[128];
    size_t length = sizeof plain;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
    HOLDS(EVP_PKEY_decrypt_init(context) > 0 &&
          EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING) > 0 &&
          EVP_PKEY_decrypt(context, plain, &length, (unsigned char *)out.data, out.length) > 0);
    ck_assert_uint_eq(length, sizeof password);
    for (size_t i = 0; i < length; i++)
        HOLDS((plain[i] ^ NONCE[i % MYSQL_NONCE_SIZE]) == password[i]);
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(key);
    BIO_free(bio);
    text_free(&out);
}

/* The values of the example in RFC 7677. */
#define CLIENT_NONCE "rOprNGfwEbeRWgbNEkqO"
#define BOTH_NONCES "r=" CLIENT_NONCE "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
#define SALT ",s=W22ZaJ0SNY7soEsUEjb6gQ=="
#define PROOF ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
#define SIGNATURE "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="

static bool gives_the_rfcs_proof(const char *password, struct scram_key *key)
{
    struct scram scram = {.nonce = CLIENT_NONCE};
    struct text out = {0};
    HOLDS(!scram_add_final(&scram, "user", password, slice_of(BOTH_NONCES SALT ",i=4096"), key,
                           &out));
    bool is_right = slice_is(text_slice(&out), "c=biws," BOTH_NONCES PROOF);
    HOLDS(scram_verify(&scram, slice_of(SIGNATURE)) == is_right);
    HOLDS(!scram_verify(&scram, slice_of("v=")) &&
          !scram_verify(&scram, slice_of("e=other-error")));
    text_free(&out);
    return is_right;
}

TEST(scram_derives_a_key_again_only_for_another_salt_or_count)
{
    static const char *const others[] = {BOTH_NONCES ",s=c2FsdA==,i=4096", BOTH_NONCES SALT ",i=1"};
    struct scram_key key = {0};
    HOLDS(!gives_the_rfcs_proof("pen", &(struct scram_key){0}));
    for (size_t i = 0; i < LENGTH_OF(others); i++) {
        HOLDS(gives_the_rfcs_proof("pencil", &key));
        HOLDS(gives_the_rfcs_proof("not looked at", &key));
        struct text out = {0};
        HOLDS(!scram_add_final(&(struct scram){.nonce = CLIENT_NONCE}, "", "pen",
                               slice_of(others[i]), &key, &out));
        HOLDS(!gives_the_rfcs_proof("pen", (struct scram_key[]){key}));
        text_free(&out);
    }
}

static const char *const bad_challenges[][2] = {
    {"r=another" SALT ",i=1", "malformed"},
    {"m=extension," BOTH_NONCES SALT ",i=1", "malformed"},
    {BOTH_NONCES ",s=,i=1", "malformed"},
    {BOTH_NONCES ",s=a!==,i=1", "malformed"},
    {BOTH_NONCES SALT ",i=0", "malformed"},
    {BOTH_NONCES SALT, "malformed"},
    {BOTH_NONCES SALT ",i=100001", "over 100,000"},
    {BOTH_NONCES SALT ",i=4294967297", "over 100,000"},
};

TEST_EACH(scram_refuses_a_challenge_before_any_work, bad_challenges)
{
    struct scram_key key = {0};
    struct text out = {0};
    const char *fault = scram_add_final(&(struct scram){.nonce = CLIENT_NONCE}, "", "pencil",
                                        slice_of(bad_challenges[_i][0]), &key, &out);
    HOLDS(fault && strstr(fault, bad_challenges[_i][1]) && key.iterations == 0 && out.length == 0);
}

TEST_TIMES(a_long_quotation_is_cut_between_characters_and_keeps_the_advice, 3)
{
    struct text text = {0};
    text_add_repeated(&text, 'a', _i);
    for (int i = 0; i < 200; i++)
        text_add_string(&text, "€");
    struct check_outcome outcome;
    check_finish_quoting(&outcome, false, "it says: ", text_slice(&text), "; advice");
    HOLDS(utf8_is_printable(slice_of(outcome.reason)) && strstr(outcome.reason, "€; advice"));
    text_free(&text);
}
