/* Judges the authority's responses, and chooses an attempt's next step. */
#include "acme/attempt.h"

#include <stdio.h>

#include "acme/authorization.h"
#include "acme/keys.h"
#include "acme/problem.h"
#include "acme/step.h"
#include "config/acme_config.h"
#include "http/date.h"
#include "http/retry_after.h"

#define MAX_BAD_NONCES 20
#define MAX_EARLY_ISSUE_SECONDS 3600
#define TIME_TO_PUBLISH (10 * MINUTE)

static bool copy_location(const struct fetch_response *response, char url[ACME_URL_SIZE])
{
    struct slice location = http_head_value(&response->head, "Location");
    return acme_is_url(location) && snprintf(url, ACME_URL_SIZE, "%.*s", SLICE_ARGS(location)) > 0;
}

/* The account. */

static enum acme_verdict go_to_account(struct acme_attempt *attempt)
{
    return acme_go_to(attempt, ACME_STEP_ACCOUNT, acme_string_at(attempt->directory, "newAccount"));
}

static enum acme_verdict on_directory(struct acme_attempt *attempt, json_t *directory)
{
    static const char *const needed[] = {"newNonce", "newAccount", "newOrder"};
    for (size_t i = 0; i < LENGTH_OF(needed); i++) {
        if (!acme_is_url(slice_of(acme_string_at(directory, needed[i]))))
            return acme_fail_step(attempt, ACME_OUTAGE,
                                  "the answer is not an ACME directory; check acme.directory");
    }
    attempt->directory = json_incref(directory);
    return go_to_account(attempt);
}

static void drop_order(struct acme_attempt *attempt)
{
    attempt->has_advanced |= attempt->progress->order.url[0] != '\0';
    attempt->progress->order = (struct acme_order){0};
}

static enum acme_verdict go_to_order(struct acme_attempt *attempt)
{
    const char *url = attempt->progress->order.url;
    attempt->authorization = attempt->polls = 0;
    attempt->is_challenge_sent = attempt->is_finalized = false;
    if (*url)
        return acme_go_to(attempt, ACME_STEP_ORDER, url);
    return acme_go_to(attempt, ACME_STEP_NEW_ORDER, acme_string_at(attempt->directory, "newOrder"));
}

/* An authority that keeps no contacts sends none. */
static bool needs_contact(const json_t *account, const char *email)
{
    const json_t *contacts = json_object_get(account, "contact");
    const char *first = json_string_value(json_array_get(contacts, 0));
    if (!email)
        return first != NULL;
    return !first || !slice_starts_with(slice_of(first), "mailto:") ||
           strcmp(first + strlen("mailto:"), email) != 0;
}

/* Registering a known key just finds its account (RFC 8555, 7.3.1), so only the key is stored. */
static enum acme_verdict on_account(struct acme_attempt *attempt,
                                    const struct fetch_response *response, const json_t *account)
{
    if (!copy_location(response, attempt->account_url))
        return acme_fail_step(attempt, ACME_REFUSED, "the answer has no usable Location");
    bool is_new = response->head.status == 201;
    if (!is_new && needs_contact(account, attempt->site->email))
        return acme_go_to(attempt, ACME_STEP_CONTACT, attempt->account_url);
    return go_to_order(attempt);
}

/* The order. */

static void drop_challenge(struct acme_attempt *attempt)
{
    struct acme_challenge *challenge = &attempt->progress->order.challenge;
    attempt->has_advanced |= challenge->type != ACME_NO_CHALLENGE;
    *challenge = (struct acme_challenge){0};
}

static enum acme_verdict on_order(struct acme_attempt *attempt, json_t *order)
{
    size_t count = json_array_size(json_object_get(order, "authorizations"));
    if (count > ACME_MAX_NAMES)
        return acme_fail_step(attempt, ACME_REFUSED, "it has too many authorizations");
    json_decref(attempt->order);
    attempt->order = json_incref(order);
    if (acme_has_status(order, "invalid") ||
        (acme_has_status(order, "pending") && attempt->authorization < count))
        return acme_go_to_authorization(attempt);

    if (!acme_has_status(order, "pending"))
        drop_challenge(attempt);
    if (acme_has_status(order, "valid"))
        return acme_go_to(attempt, ACME_STEP_DOWNLOAD, acme_string_at(order, "certificate"));
    if (acme_has_status(order, "ready") && !attempt->is_finalized) {
        attempt->is_finalized = true;
        return acme_go_to(attempt, ACME_STEP_FINALIZE, acme_string_at(order, "finalize"));
    }
    if (acme_has_status(order, "pending") || acme_has_status(order, "ready") ||
        acme_has_status(order, "processing"))
        return acme_poll_again(attempt, ACME_STEP_ORDER, attempt->progress->order.url);
    return acme_fail_step(attempt, ACME_REFUSED, "the order has no known status");
}

static enum acme_verdict on_new_order(struct acme_attempt *attempt,
                                      const struct fetch_response *response, json_t *object,
                                      nanos now)
{
    struct acme_order order = {.placed_at = now};
    if (!copy_location(response, order.url))
        return acme_fail_step(attempt, ACME_REFUSED, "the answer has no usable Location");
    struct text pem = {0};
    EVP_PKEY *key = acme_key_create();
    bool has_key = key && acme_key_write(key, &pem);
    snprintf(order.key, sizeof order.key, "%s", text_string(&pem));
    EVP_PKEY_free(key);
    text_free(&pem);
    if (!has_key)
        return acme_fail_step(attempt, ACME_REFUSED, "out of memory");
    attempt->progress->order = order;
    attempt->has_advanced = attempt->has_ordered = true;
    return on_order(attempt, object);
}

/* The certificate. */

/* A certificate counts against the authority's limits once it is issued, and may not have reached
 * all of its servers yet. So an order that is young, or was just finalized, is kept. */
static enum acme_failure refusal_of(const struct acme_attempt *attempt, nanos now)
{
    bool is_recent =
        attempt->is_finalized || now - attempt->progress->order.placed_at < TIME_TO_PUBLISH;
    return attempt->step == ACME_STEP_DOWNLOAD && is_recent ? ACME_OUTAGE : ACME_REFUSED;
}

static const char *check_issued(const struct acme_attempt *attempt, time_t authority_now)
{
    const struct credential *credential = &attempt->issued.credential;
    if (!acme_credential_has_names(credential, attempt->site->id))
        return "lacks a name that was ordered";
    if (credential_valid_until(credential) <= authority_now)
        return "has expired";
    if (credential_valid_from(credential) > authority_now + MAX_EARLY_ISSUE_SECONDS)
        return "is not valid yet";
    return NULL;
}

static enum acme_verdict on_download(struct acme_attempt *attempt,
                                     const struct fetch_response *response, nanos now)
{
    struct acme_certificate *issued = &attempt->issued;
    const char *fault = acme_credential_read(&issued->credential, response->body,
                                             slice_of(attempt->progress->order.key));
    /* The dates are judged by the authority's clock, since this machine's may be wrong. */
    time_t authority_now = 0;
    if (!fault && !http_date_parse(http_head_value(&response->head, "Date"), &authority_now))
        authority_now = credential_valid_from(&issued->credential);
    fault = fault ? fault : check_issued(attempt, authority_now);
    if (fault)
        return acme_fail(attempt, refusal_of(attempt, now), NULL,
                         "the certificate that was issued %s", fault);
    time_t seconds_left = credential_valid_until(&issued->credential) - authority_now;
    issued->life_left = MIN(seconds_left, ACME_LONGEST_WAIT / SECOND) * SECOND;
    issued->obtained_at = now;
    issued->authority = acme_authority_of(attempt->site);
    issued->challenge = attempt->challenge_type;
    return ACME_ISSUED;
}

/* Any response. */

static enum acme_verdict on_success(struct acme_attempt *attempt,
                                    const struct fetch_response *response, json_t *object,
                                    nanos now)
{
    if (attempt->step > ACME_STEP_CONTACT && attempt->step != ACME_STEP_DOWNLOAD &&
        !json_is_object(object))
        return acme_fail_step(attempt,
                              attempt->step == ACME_STEP_NEW_ORDER ? ACME_REFUSED : ACME_OUTAGE,
                              "the answer is not a JSON object");
    switch (attempt->step) {
    case ACME_STEP_DIRECTORY:
        return on_directory(attempt, object);
    case ACME_STEP_ACCOUNT:
        return on_account(attempt, response, object);
    case ACME_STEP_CONTACT:
        return go_to_order(attempt);
    case ACME_STEP_NEW_ORDER:
        return on_new_order(attempt, response, object, now);
    case ACME_STEP_ORDER:
    case ACME_STEP_FINALIZE:
        return on_order(attempt, object);
    case ACME_STEP_AUTHORIZATION:
        return acme_on_authorization(attempt, object);
    case ACME_STEP_CHALLENGE:
        return acme_poll_authorization(attempt);
    case ACME_STEP_DOWNLOAD:
        break;
    }
    return on_download(attempt, response, now);
}

/* Sets the step that gets round a refusal, and returns false if there is none. */
static bool recover(struct acme_attempt *attempt, const json_t *problem, enum acme_verdict *verdict)
{
    enum acme_step step = attempt->step;
    if (acme_problem_is(problem, "accountDoesNotExist") && !attempt->has_registered_again) {
        attempt->has_registered_again = true;
        drop_order(attempt);
        *verdict = go_to_account(attempt);
    } else if (step == ACME_STEP_CONTACT) {
        *verdict = go_to_order(attempt); /* an old address must not stop a renewal */
    } else if (step == ACME_STEP_ORDER && !attempt->has_ordered) {
        drop_order(attempt); /* the authority has forgotten the stored order */
        *verdict = go_to_order(attempt);
    } else if ((step == ACME_STEP_CHALLENGE || step == ACME_STEP_FINALIZE) &&
               !attempt->has_ordered && !attempt->has_reread_order) {
        attempt->has_reread_order = true; /* an earlier process may have just taken this step */
        *verdict = go_to_order(attempt);
    } else {
        return false;
    }
    return true;
}

static enum acme_verdict on_error(struct acme_attempt *attempt, unsigned status, bool was_signed,
                                  const json_t *problem, nanos now)
{
    bool is_bad_nonce = acme_problem_is(problem, "badNonce");
    if (was_signed && is_bad_nonce && ++attempt->bad_nonces <= MAX_BAD_NONCES)
        return ACME_CONTINUE;
    /* An error with no problem document may come from a proxy on the way, so the order is kept. */
    bool is_refusal = was_signed && !is_bad_nonce && status >= 400 && status < 500 &&
                      status != 408 && (json_is_object(problem) || status == 404);
    enum acme_failure failure = status == 429 || acme_problem_is(problem, "rateLimited")
                                    ? ACME_RATE_LIMITED
                                : is_refusal ? refusal_of(attempt, now)
                                             : ACME_OUTAGE;
    enum acme_verdict verdict;
    if (failure == ACME_REFUSED && attempt->retry_after == 0 && recover(attempt, problem, &verdict))
        return verdict;
    return acme_fail(attempt, failure, problem, "cannot %s: the authority answered %u",
                     acme_step_name(attempt->step), status);
}

static nanos read_retry_after(const struct http_head *head, nanos now)
{
    time_t authority_now;
    if (!http_date_parse(http_head_value(head, "Date"), &authority_now))
        authority_now = now / SECOND;
    return http_retry_after(head, authority_now, ACME_MAX_RETRY_AFTER);
}

enum acme_verdict acme_attempt_judge(struct acme_attempt *attempt,
                                     const struct fetch_response *response, nanos now)
{
    bool is_directory = attempt->step == ACME_STEP_DIRECTORY;
    bool was_signed = !is_directory && attempt->nonce[0];
    attempt->has_advanced = false;
    attempt->delay = attempt->retry_after = 0;
    if (response->error)
        return acme_fail_step(attempt, ACME_OUTAGE, response->error);

    struct slice nonce = http_head_value(&response->head, "Replay-Nonce");
    attempt->nonce[0] = '\0';
    if (acme_is_token(nonce))
        snprintf(attempt->nonce, sizeof attempt->nonce, "%.*s", SLICE_ARGS(nonce));
    attempt->retry_after = read_retry_after(&response->head, now);

    json_t *object = json_loadb(response->body.data, response->body.length, 0, NULL);
    enum acme_verdict verdict = ACME_CONTINUE;
    if (response->head.status / 100 != 2) {
        verdict = on_error(attempt, response->head.status, was_signed, object, now);
    } else if (was_signed || is_directory) {
        attempt->bad_nonces = 0;
        verdict = on_success(attempt, response, object, now);
    } else if (!attempt->nonce[0]) {
        verdict = acme_fail_step(attempt, ACME_OUTAGE, "the authority gave no nonce");
    }
    json_decref(object);
    return verdict;
}

bool acme_attempt_is_ordering(const struct acme_attempt *attempt)
{
    return attempt->step == ACME_STEP_NEW_ORDER && attempt->nonce[0];
}

void acme_attempt_finish(struct acme_attempt *attempt)
{
    EVP_PKEY_free(attempt->account_key);
    credential_finish(&attempt->issued.credential);
    json_decref(attempt->directory);
    json_decref(attempt->order);
    *attempt = (struct acme_attempt){0};
}
