/* Makes the request for an attempt's step. */
#include "acme/attempt.h"
#include "acme/jws.h"
#include "acme/keys.h"
#include "base/base64.h"
#include "base/json.h"

static void put_contact(struct json_writer *json, const char *email)
{
    struct text url = {0};
    json_open(json, "contact", '[');
    if (email) {
        text_printf(&url, "mailto:%s", email);
        json_put_string(json, NULL, text_string(&url));
    }
    json_close(json, ']');
    json->out->failed |= url.failed;
    text_free(&url);
}

static void put_identifiers(struct json_writer *json, const char *names)
{
    json_open(json, "identifiers", '[');
    for (struct slice rest = slice_of(names); rest.length > 0;) {
        json_open(json, NULL, '{');
        json_put_string(json, "type", "dns");
        json_put_slice(json, "value", slice_split(&rest, ','));
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_csr(struct json_writer *json, const struct acme_attempt *attempt)
{
    struct text der = {0};
    struct text encoded = {0};
    EVP_PKEY *key = acme_key_read(slice_of(attempt->progress->order.key));
    json->out->failed |= !key || !acme_csr_write(key, attempt->site->id, &der);
    base64url_encode(text_slice(&der), &encoded);
    json_put_string(json, "csr", text_string(&encoded));
    json->out->failed |= encoded.failed;
    EVP_PKEY_free(key);
    text_free(&der);
    text_free(&encoded);
}

static void write_payload(const struct acme_attempt *attempt, struct text *out)
{
    enum acme_step step = attempt->step;
    if (step == ACME_STEP_ORDER || step == ACME_STEP_AUTHORIZATION || step == ACME_STEP_DOWNLOAD)
        return;
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '{');
    if (step == ACME_STEP_ACCOUNT)
        json_put_flag(&json, "termsOfServiceAgreed", true);
    if (step == ACME_STEP_CONTACT || (step == ACME_STEP_ACCOUNT && attempt->site->email))
        put_contact(&json, attempt->site->email);
    if (step == ACME_STEP_NEW_ORDER)
        put_identifiers(&json, attempt->site->id);
    if (step == ACME_STEP_FINALIZE)
        put_csr(&json, attempt);
    json_close(&json, '}');
}

bool acme_attempt_request(struct acme_attempt *attempt, struct acme_request *request)
{
    if (attempt->step == ACME_STEP_DIRECTORY) {
        *request = (struct acme_request){"GET", attempt->site->directory, {0}};
        return true;
    }
    if (!attempt->nonce[0]) {
        const char *url = json_string_value(json_object_get(attempt->directory, "newNonce"));
        *request = (struct acme_request){"HEAD", url, {0}};
        return true;
    }
    *request = (struct acme_request){"POST", attempt->url, {0}};
    struct jws_header header = {
        .url = attempt->url,
        .nonce = attempt->nonce,
        .account_url = attempt->step == ACME_STEP_ACCOUNT ? NULL : attempt->account_url,
    };
    struct text payload = {0};
    write_payload(attempt, &payload);
    bool ok = !payload.failed &&
              jws_sign(attempt->account_key, &header, text_slice(&payload), &request->body);
    text_free(&payload);
    return ok;
}
