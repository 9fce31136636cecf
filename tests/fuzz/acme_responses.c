/* Fuzzes an authority's responses. Each line is one: a status, a space and the body. */
#include "acme/attempt.h"
#include "acme/keys.h"
#include "base/utf8.h"
#include "io/tls/acme_certificates.h"
#include "support/fuzz.h"

static const struct acme_site site = {
    .id = "a.test,b.test", .directory = "https://c/d", .challenges = ACME_ALL_CHALLENGES};

static struct http_field fields[] = {
    {.name = SLICE("Replay-Nonce"), .value = SLICE("n")},
    {.name = SLICE("Location"), .value = SLICE("https://c/l")},
};

void fuzz(struct slice input, struct arena *arena)
{
    static EVP_PKEY *key;
    key = key ? key : acme_key_create();
    HOLDS(EVP_PKEY_up_ref(key));
    struct acme_progress progress = {0};
    struct acme_attempt attempt = {
        .site = &site, .progress = &progress, .account_key = key, .challenge_type = ACME_HTTP_01};
    enum acme_verdict verdict = ACME_CONTINUE;
    while (verdict == ACME_CONTINUE && input.length > 0) {
        struct acme_request request;
        HOLDS(acme_attempt_request(&attempt, &request) && acme_is_url(slice_of(request.url)));
        text_free(&request.body);
        struct slice line = slice_split(&input, '\n');
        uint64_t status;
        if (!slice_to_number(slice_split(&line, ' '), &status))
            status = 200;
        struct fetch_response response = {
            .head = {.status = status % 1000, .fields = {fields, LENGTH_OF(fields)}},
            .body = exact_copy(line, arena),
        };
        verdict = acme_attempt_judge(&attempt, &response, 0);
    }
    HOLDS(verdict != ACME_ISSUED); /* the input cannot know the order's key */
    HOLDS((verdict == ACME_FAILED) == (progress.error[0] != '\0'));
    HOLDS(utf8_is_printable(slice_of(progress.error)));
    HOLDS(!progress.order.challenge.name[0] ||
          acme_id_has_name(site.id, slice_of(progress.order.challenge.name)));
    acme_attempt_finish(&attempt);
}
