#include <openssl/pem.h>

#include "acme/attempt.h"
#include "acme_authority.h"
#include "http/date.h"

/* JSON is written with single quotes here. */
#define CA "https://ca.test"
#define DIRECTORY \
    "{'newNonce':'" CA "/nonce','newAccount':'" CA "/account','newOrder':'" CA "/new'}"
#define ORDER(status)                                                                     \
    "{'status':'" status "','authorizations':['" CA "/a','" CA "/b'],'finalize':'" CA "/" \
    "finalize','certificate':'" CA "/cert'}"
#define CHALLENGE(type, status, more) \
    "{'type':'" type "','status':'" status "','url':'" CA "/" type "','token':'t0ken'" more "}"
#define AUTHORIZATION(name, status, challenges) \
    "{'status':'" status "','identifier':{'value':'" name "'},'challenges':[" challenges "]}"
#define BOTH CHALLENGE("http-01", "pending", "") "," CHALLENGE("tls-alpn-01", "pending", "")
#define VALID "{'status':'valid'}"
#define PROBLEM(type) "{'type':'urn:ietf:params:acme:error:" type "','detail':'why'}"

static struct acme_site site;
static struct acme_progress progress;
static struct acme_attempt attempt;
static const char *retry_after; /* of the next answers */
static const char *nonce;

/* Asserts that the next request goes to `path`, and answers it. */
static enum acme_verdict answer(const char *path, unsigned status, const char *body)
{
    struct acme_request request;
    ck_assert(acme_attempt_request(&attempt, &request));
    ck_assert_str_eq(request.url + strlen(CA), path);
    text_free(&request.body);

    struct text json = {0};
    for (const char *c = body; *c; c++)
        text_add_repeated(&json, *c == '\'' ? '"' : *c, 1);
    struct http_date date = http_date_format(NOW / SECOND);
    struct http_field fields[] = {
        {.name = SLICE("Replay-Nonce"), .value = slice_of(nonce)},
        {.name = SLICE("Location"),
         .value = slice_of(strcmp(path, "/new") ? CA "/me" : CA "/order")},
        {.name = SLICE("Retry-After"), .value = slice_of(retry_after)},
        {.name = SLICE("Date"), .value = slice_of(date.string)},
    };
    struct fetch_response response = {
        .head = {.status = status, .fields = {fields, LENGTH_OF(fields)}},
        .body = text_slice(&json),
    };
    /* The machine's own clock is a year out. */
    enum acme_verdict verdict = acme_attempt_judge(&attempt, &response, NOW + 365 * DAY);
    text_free(&json);
    return verdict;
}

static void goes_on(const char *path, unsigned status, const char *body)
{
    enum acme_verdict verdict = answer(path, status, body);
    ck_assert_msg(verdict == ACME_CONTINUE, "%s: %s", path, progress.error);
}

static void fails(enum acme_verdict verdict, enum acme_failure failure, const char *error)
{
    ck_assert_int_eq(verdict, ACME_FAILED);
    ck_assert_msg(strstr(progress.error, error), "the error is: %s", progress.error);
    ck_assert_int_eq(attempt.failure, failure);
    acme_attempt_finish(&attempt);
}

/* Begins an attempt with the progress as it is, and takes it as far as the order. */
static void sign_in(void)
{
    acme_attempt_finish(&attempt);
    site = test_site;
    retry_after = "";
    nonce = "n0nce";
    attempt = (struct acme_attempt){.site = &site,
                                    .progress = &progress,
                                    .account_key = acme_key_create(),
                                    .challenge_type = ACME_TLS_ALPN_01};
    goes_on("/dir", 200, DIRECTORY);
    goes_on("/account", 201, "{}");
}

static void place_order(const char *order)
{
    progress = (struct acme_progress){0};
    sign_in();
    ck_assert(acme_attempt_is_ordering(&attempt));
    goes_on("/new", 201, order);
    ck_assert(attempt.has_advanced && progress.order.key[0]);
}

/* `chain_signs` says whether the second certificate is the leaf's issuer. */
static enum acme_verdict download(const char *names, long from, long until, bool chain_signs)
{
    EVP_PKEY *key = acme_key_read(slice_of(progress.order.key));
    EVP_PKEY *issuer = acme_key_create();
    X509 *chain[] = {make_certificate(key, chain_signs ? issuer : key, names, from, until),
                     make_certificate(issuer, issuer, "DNS:ca.test", from, until)};
    BIO *pem = BIO_new(BIO_s_mem());
    for (size_t i = 0; i < LENGTH_OF(chain); i++) {
        ck_assert(PEM_write_bio_X509(pem, chain[i]));
        X509_free(chain[i]);
    }
    char *text;
    ck_assert(BIO_write(pem, "", 1) == 1 && BIO_get_mem_data(pem, &text) > 0);
    enum acme_verdict verdict = answer("/cert", 200, text);
    BIO_free(pem);
    EVP_PKEY_free(key);
    EVP_PKEY_free(issuer);
    return verdict;
}

TEST(an_order_proves_only_the_names_that_are_not_valid_yet)
{
    place_order(ORDER("pending"));
    goes_on("/a", 200, VALID);
    goes_on("/b", 200, AUTHORIZATION("b.test", "pending", BOTH));
    ck_assert(attempt.has_advanced && progress.order.challenge.type == ACME_TLS_ALPN_01);
    ck_assert_str_eq(progress.order.challenge.name, "b.test");
    goes_on("/tls-alpn-01", 200, "{}");
    goes_on("/b", 200, AUTHORIZATION("b.test", "pending", BOTH));
    ck_assert(!attempt.has_advanced && attempt.delay == 200 * MILLISECOND);
    goes_on("/b", 200, VALID);
    goes_on("/order", 200, ORDER("ready"));
    ck_assert(attempt.has_advanced && progress.order.challenge.type == ACME_NO_CHALLENGE);
    goes_on("/finalize", 200, ORDER("processing"));
    goes_on("/order", 200, ORDER("valid"));
    ck_assert_int_eq(download("DNS:b.test,DNS:a.test", -3600, 120, true), ACME_ISSUED);
    ck_assert_int_eq(attempt.issued.life_left, 2 * MINUTE);
    acme_attempt_finish(&attempt);
}

static const struct {
    const char *names;
    long from;
    long until;
    bool chain_signs;
    const char *error;
} bad_chains[] = {
    {"DNS:a.test", 0, 60, true, "lacks a name"},
    {"DNS:a.test,DNS:b.test", -60, 0, true, "has expired"},
    {"DNS:a.test,DNS:b.test", 7200, 9000, true, "is not valid yet"},
    {"DNS:a.test,DNS:b.test", 60, 30, true, "ends before it begins"},
    {"DNS:a.test,DNS:b.test", 0, 60, false, "is not signed by its chain"},
};

TEST_EACH(a_chain_that_clients_would_refuse_is_not_taken, bad_chains)
{
    __auto_type bad = &bad_chains[_i];
    place_order(ORDER("valid"));
    progress.order.placed_at -= 10 * MINUTE;
    fails(download(bad->names, bad->from, bad->until, bad->chain_signs), ACME_REFUSED, bad->error);
}

static const struct {
    const char *authorization;
    enum acme_failure failure;
    const char *error;
} bad_authorizations[] = {
    {AUTHORIZATION("a.test", "invalid",
                   CHALLENGE("http-01", "invalid", ",'error':" PROBLEM("dns"))),
     ACME_CHALLENGE_FAILED, "the http-01 challenge for a.test failed: why (dns)"},
    {AUTHORIZATION("a.test", "expired", ""), ACME_REFUSED, "has the status 'expired'"},
    {AUTHORIZATION("c.test", "pending", BOTH), ACME_REFUSED, "'c.test', which was not ordered"},
    {AUTHORIZATION("a.test", "pending", CHALLENGE("dns-01", "pending", "")), ACME_REFUSED,
     "offers no challenge for a.test"},
    {AUTHORIZATION("a.test", "pending", "{'type':'http-01','token':'../x'}"), ACME_REFUSED,
     "token is malformed"},
    {AUTHORIZATION("a.test", "pending", "{'type':'http-01','token':'x','status':'pending'}"),
     ACME_REFUSED, "no usable URL"},
    {"<html>", ACME_OUTAGE, "not a JSON object"},
};

TEST_EACH(an_authorization_that_cannot_succeed_ends_the_try, bad_authorizations)
{
    __auto_type bad = &bad_authorizations[_i];
    place_order(ORDER("pending"));
    fails(answer("/a", 200, bad->authorization), bad->failure, bad->error);
}

TEST(a_challenge_that_no_listener_answers_is_never_started)
{
    place_order(ORDER("pending"));
    site.challenges = ACME_TLS_ALPN_01;
    fails(
        answer("/a", 200, AUTHORIZATION("a.test", "pending", CHALLENGE("http-01", "pending", ""))),
        ACME_REFUSED, "add a listener");
}

static const struct {
    unsigned status;
    const char *body;
    const char *retry_after;
    enum acme_failure failure;
    nanos wait;
    const char *error;
} errors[] = {
    {429, PROBLEM("rateLimited"), "90", ACME_RATE_LIMITED, 90 * SECOND, "429: why (rateLimited)"},
    {403, PROBLEM("rateLimited"), "99999999999", ACME_RATE_LIMITED, 7 * DAY, "403"},
    {503, "busy", "Fri, 15 Jan 2027 09:00:00 GMT", ACME_OUTAGE, HOUR, "answered 503"},
    {500, PROBLEM("serverInternal"), "soon", ACME_OUTAGE, 0, "(serverInternal)"},
    {403, "<html>", "", ACME_OUTAGE, 0, "answered 403"},
    {302, "", "", ACME_OUTAGE, 0, "answered 302"},
    {400, "{'detail':'two','subproblems':[{'detail':'bad','identifier':{'value':'a.test'}}]}", "",
     ACME_REFUSED, 0, "cannot place the order: the authority answered 400: two; a.test: bad"},
};

TEST_EACH(an_error_says_how_to_back_off, errors)
{
    progress = (struct acme_progress){0};
    sign_in();
    retry_after = errors[_i].retry_after;
    enum acme_verdict verdict = answer("/new", errors[_i].status, errors[_i].body);
    ck_assert_int_eq(attempt.retry_after, errors[_i].wait);
    fails(verdict, errors[_i].failure, errors[_i].error);
}

TEST(rejected_nonces_are_retried_only_so_often)
{
    place_order(ORDER("pending"));
    nonce = "not/base64url";
    goes_on("/a", 400, PROBLEM("badNonce"));
    nonce = "fresh";
    goes_on("/nonce", 200, "");
    for (int i = 1; i < 20; i++)
        goes_on("/a", 400, PROBLEM("badNonce"));
    fails(answer("/a", 400, PROBLEM("badNonce")), ACME_OUTAGE, "badNonce");
}

TEST(a_forgotten_account_is_registered_again_only_once)
{
    place_order(ORDER("pending"));
    goes_on("/a", 400, PROBLEM("accountDoesNotExist"));
    goes_on("/account", 201, "{}");
    fails(answer("/new", 400, PROBLEM("accountDoesNotExist")), ACME_REFUSED, "accountDoesNotExist");
}

TEST_TIMES(polls_come_to_an_end, 2)
{
    const char *waiting =
        AUTHORIZATION("a.test", "pending", CHALLENGE("http-01", "processing", ""));
    place_order(_i ? ORDER("processing") : ORDER("pending"));
    nanos total = 0;
    enum acme_verdict verdict;
    while ((verdict = _i ? answer("/order", 200, ORDER("processing"))
                         : answer("/a", 200, waiting)) == ACME_CONTINUE)
        total += attempt.delay;
    ck_assert(total > MINUTE && total < 3 * MINUTE);
    fails(verdict, _i ? ACME_OUTAGE : ACME_CHALLENGE_FAILED, "did not finish");
}

TEST(a_poll_waits_as_it_is_told_and_a_long_wait_ends_the_try)
{
    place_order(ORDER("processing"));
    retry_after = "30";
    goes_on("/order", 200, ORDER("processing"));
    ck_assert_int_eq(attempt.delay, 30 * SECOND);
    retry_after = "3600";
    enum acme_verdict verdict = answer("/order", 200, ORDER("processing"));
    ck_assert_int_eq(attempt.retry_after, HOUR);
    fails(verdict, ACME_OUTAGE, "needs more time");
}

TEST(a_stored_order_is_replaced_only_if_the_authority_has_forgotten_it)
{
    place_order(ORDER("pending"));
    sign_in();
    fails(answer("/order", 502, ""), ACME_OUTAGE, "502");
    sign_in();
    goes_on("/order", 404, PROBLEM("malformed"));
    goes_on("/new", 201, ORDER("processing"));
    fails(answer("/order", 404, PROBLEM("malformed")), ACME_REFUSED, "404");
}

TEST(a_step_that_an_earlier_process_has_just_taken_is_no_failure)
{
    place_order(ORDER("ready"));
    sign_in();
    goes_on("/order", 200, ORDER("ready"));
    goes_on("/finalize", 403, PROBLEM("orderNotReady"));
    goes_on("/order", 200, ORDER("ready"));
    fails(answer("/finalize", 400, PROBLEM("badCSR")), ACME_REFUSED, "badCSR");
}

TEST(a_young_order_is_kept_however_often_its_download_is_refused)
{
    place_order(ORDER("valid"));
    progress.order.placed_at -= 9 * MINUTE;
    for (int i = 0; i < 3; i++) {
        fails(answer("/cert", 404, PROBLEM("malformed")), ACME_OUTAGE, "404");
        sign_in();
        goes_on("/order", 200, ORDER("valid"));
    }
    ck_assert_int_eq(download("DNS:b.test,DNS:a.test", -3600, 120, true), ACME_ISSUED);
    acme_attempt_finish(&attempt);
}

TEST(an_old_order_whose_download_is_refused_in_two_tries_is_given_up)
{
    place_order(ORDER("ready"));
    progress.order.placed_at -= 10 * MINUTE;
    goes_on("/finalize", 200, ORDER("valid"));
    fails(answer("/cert", 404, PROBLEM("malformed")), ACME_OUTAGE, "404");
    sign_in();
    goes_on("/order", 200, ORDER("valid"));
    fails(answer("/cert", 404, PROBLEM("malformed")), ACME_REFUSED, "404");
}

TEST(a_stored_order_that_failed_meanwhile_counts_as_a_failed_challenge)
{
    place_order(ORDER("pending"));
    sign_in();
    goes_on("/order", 200, ORDER("invalid"));
    goes_on("/a", 200, AUTHORIZATION("a.test", "pending", BOTH));
    fails(answer("/b", 200, bad_authorizations[0].authorization), ACME_CHALLENGE_FAILED, "why");
}

TEST(a_name_too_long_for_a_common_name_is_still_requested)
{
    static const char names[] = "a123456789b123456789c123456789d123456789e123456789f123456789.long."
                                "test,b.test";
    EVP_PKEY *key = acme_key_create();
    struct text der = {0};
    ck_assert(acme_csr_write(key, names, &der));
    const unsigned char *start = (const unsigned char *)der.data;
    X509_REQ *request = d2i_X509_REQ(NULL, &start, (long)der.length);
    ck_assert(request && X509_REQ_verify(request, key) == 1);
    ck_assert(memmem(der.data, der.length, names, strcspn(names, ",")));
    X509_REQ_free(request);
    EVP_PKEY_free(key);
    text_free(&der);
}
