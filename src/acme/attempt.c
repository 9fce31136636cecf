/* Judges the authority's responses, and chooses an attempt's next step. */
#include "acme/attempt.h"

#include <stdio.h>

#include "acme/jws.h"
#include "acme/keys.h"
#include "acme/problem.h"
#include "base/hash.h"
#include "http/date.h"
#include "http/retry_after.h"

#define MAX_BAD_NONCES 20
#define MAX_POLLS 30 /* about two minutes */
#define FIRST_POLL_DELAY (100 * MILLISECOND)
#define MAX_POLL_DELAY (5 * SECOND)
#define MAX_POLL_RETRY_AFTER                                             \
    MINUTE /* a longer wait ends the try, so that other sites get theirs \
            */
#define MAX_EARLY_ISSUE_SECONDS 3600

static const char *const step_names[] = {
    [ACME_STEP_DIRECTORY] = "read the directory",
    [ACME_STEP_ACCOUNT] = "register the account",
    [ACME_STEP_CONTACT] = "update the account's email",
    [ACME_STEP_NEW_ORDER] = "place the order",
    [ACME_STEP_ORDER] = "read the order",
    [ACME_STEP_AUTHORIZATION] = "read an authorization",
    [ACME_STEP_CHALLENGE] = "start a challenge",
    [ACME_STEP_FINALIZE] = "finalize the order",
    [ACME_STEP_DOWNLOAD] = "download the certificate",
};

/* `problem` may be NULL. */
PRINTF_LIKE(4)
static enum acme_verdict fail(struct acme_attempt *attempt, enum acme_failure failure,
                              const json_t *problem, const char *format, ...)
{
    struct text error = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&error, format, arguments);
    va_end(arguments);
    size_t length = error.length;
    text_add_string(&error, ": ");
    if (!acme_problem_describe(problem, &error))
        text_truncate(&error, length);
    acme_progress_set_error(attempt->progress,
                            error.failed ? slice_of("out of memory") : text_slice(&error));
    text_free(&error);
    attempt->failure = failure;
    return ACME_FAILED;
}

static enum acme_verdict fail_step(struct acme_attempt *attempt, enum acme_failure failure,
                                   const char *why)
{
    return fail(attempt, failure, NULL, "cannot %s: %s", step_names[attempt->step], why);
}

static enum acme_verdict go_to(struct acme_attempt *attempt, enum acme_step step, const char *url)
{
    if (!url || !acme_is_url(slice_of(url)))
        return fail(attempt, ACME_REFUSED, NULL, "cannot %s: the authority gave no usable URL",
                    step_names[step]);
    attempt->step = step;
    snprintf(attempt->url, sizeof attempt->url, "%s", url);
    return ACME_CONTINUE;
}

static bool has_status(const json_t *object, const char *status)
{
    return strcmp(acme_string_at(object, "status"), status) == 0;
}

static bool copy_location(const struct fetch_response *response, char url[ACME_URL_SIZE])
{
    struct slice location = http_head_value(&response->head, "Location");
    return acme_is_url(location) && snprintf(url, ACME_URL_SIZE, "%.*s", SLICE_ARGS(location)) > 0;
}

/* Asks again later, unless that has gone on for too long. */
static enum acme_verdict poll_again(struct acme_attempt *attempt, enum acme_step step,
                                    const char *url)
{
    const struct acme_challenge *challenge = &attempt->progress->order.challenge;
    if (attempt->retry_after > MAX_POLL_RETRY_AFTER)
        return fail(attempt, ACME_OUTAGE, NULL, "the authority needs more time for the order");
    if (attempt->polls == MAX_POLLS && step == ACME_STEP_AUTHORIZATION)
        return fail(attempt, ACME_CHALLENGE_FAILED, NULL,
                    "the authority did not finish the %s challenge for %s",
                    acme_challenge_name(challenge->type), challenge->name);
    if (attempt->polls == MAX_POLLS)
        return fail(attempt, ACME_OUTAGE, NULL, "the authority did not finish the order");
    nanos own = MIN(FIRST_POLL_DELAY << attempt->polls, MAX_POLL_DELAY);
    attempt->polls++;
    attempt->delay = MAX(own, attempt->retry_after);
    return go_to(attempt, step, url);
}

/* The account. */

static enum acme_verdict go_to_account(struct acme_attempt *attempt)
{
    return go_to(attempt, ACME_STEP_ACCOUNT, acme_string_at(attempt->directory, "newAccount"));
}

static enum acme_verdict on_directory(struct acme_attempt *attempt, json_t *directory)
{
    static const char *const needed[] = {"newNonce", "newAccount", "newOrder"};
    for (size_t i = 0; i < LENGTH_OF(needed); i++) {
        if (!acme_is_url(slice_of(acme_string_at(directory, needed[i]))))
            return fail_step(attempt, ACME_OUTAGE,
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
        return go_to(attempt, ACME_STEP_ORDER, url);
    return go_to(attempt, ACME_STEP_NEW_ORDER, acme_string_at(attempt->directory, "newOrder"));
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
        return fail_step(attempt, ACME_REFUSED, "the answer has no usable Location");
    bool is_new = response->head.status == 201;
    if (!is_new && needs_contact(account, attempt->site->email))
        return go_to(attempt, ACME_STEP_CONTACT, attempt->account_url);
    return go_to_order(attempt);
}

/* The order. */

/* An invalid order seldom says why, so its authorizations are read too. */
static enum acme_verdict go_to_authorization(struct acme_attempt *attempt)
{
    const json_t *urls = json_object_get(attempt->order, "authorizations");
    if (attempt->authorization < json_array_size(urls))
        return go_to(attempt, ACME_STEP_AUTHORIZATION,
                     json_string_value(json_array_get(urls, attempt->authorization)));
    if (has_status(attempt->order, "invalid"))
        return fail(attempt, ACME_REFUSED, json_object_get(attempt->order, "error"),
                    "the authority gave up the order");
    return go_to(attempt, ACME_STEP_ORDER, attempt->progress->order.url);
}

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
        return fail_step(attempt, ACME_REFUSED, "it has too many authorizations");
    json_decref(attempt->order);
    attempt->order = json_incref(order);
    if (has_status(order, "invalid") ||
        (has_status(order, "pending") && attempt->authorization < count))
        return go_to_authorization(attempt);

    if (!has_status(order, "pending"))
        drop_challenge(attempt);
    if (has_status(order, "valid"))
        return go_to(attempt, ACME_STEP_DOWNLOAD, acme_string_at(order, "certificate"));
    if (has_status(order, "ready") && !attempt->is_finalized) {
        attempt->is_finalized = true;
        return go_to(attempt, ACME_STEP_FINALIZE, acme_string_at(order, "finalize"));
    }
    if (has_status(order, "pending") || has_status(order, "ready") ||
        has_status(order, "processing"))
        return poll_again(attempt, ACME_STEP_ORDER, attempt->progress->order.url);
    return fail_step(attempt, ACME_REFUSED, "the order has no known status");
}

static enum acme_verdict on_new_order(struct acme_attempt *attempt,
                                      const struct fetch_response *response, json_t *object)
{
    struct acme_order order = {0};
    if (!copy_location(response, order.url))
        return fail_step(attempt, ACME_REFUSED, "the answer has no usable Location");
    struct text pem = {0};
    EVP_PKEY *key = acme_key_create();
    bool has_key = key && acme_key_write(key, &pem);
    snprintf(order.key, sizeof order.key, "%s", text_string(&pem));
    EVP_PKEY_free(key);
    text_free(&pem);
    if (!has_key)
        return fail_step(attempt, ACME_REFUSED, "out of memory");
    attempt->progress->order = order;
    attempt->has_advanced = attempt->has_ordered = true;
    return on_order(attempt, object);
}

/* Authorizations, which are taken one at a time. */

static const json_t *find_challenge(const json_t *authorization, enum acme_challenge_type type)
{
    const json_t *challenges = json_object_get(authorization, "challenges");
    for (size_t i = 0; type != ACME_NO_CHALLENGE && i < json_array_size(challenges); i++) {
        const json_t *challenge = json_array_get(challenges, i);
        if (strcmp(acme_string_at(challenge, "type"), acme_challenge_name(type)) == 0)
            return challenge;
    }
    return NULL;
}

static enum acme_verdict fail_authorization(struct acme_attempt *attempt,
                                            const json_t *authorization, const char *name)
{
    for (unsigned type = ACME_TLS_ALPN_01; type <= ACME_HTTP_01; type++) {
        const json_t *challenge = find_challenge(authorization, type);
        const json_t *problem = json_object_get(challenge, "error");
        if (problem) {
            attempt->progress->order.challenge.type = type;
            return fail(attempt, ACME_CHALLENGE_FAILED, problem, "the %s challenge for %s failed",
                        acme_challenge_name(type), name);
        }
    }
    bool was_tried = attempt->progress->order.challenge.type != ACME_NO_CHALLENGE;
    return fail(attempt, was_tried ? ACME_CHALLENGE_FAILED : ACME_REFUSED, NULL,
                "the authorization for %s has the status '%s'", name,
                acme_string_at(authorization, "status"));
}

/* A challenge that an earlier process began comes first, since the authority may be checking it. */
static enum acme_challenge_type choose_type(const struct acme_attempt *attempt,
                                            const json_t *authorization, const char *name)
{
    const struct acme_challenge *begun = &attempt->progress->order.challenge;
    const enum acme_challenge_type choices[] = {
        strcasecmp(begun->name, name) == 0 ? begun->type : ACME_NO_CHALLENGE,
        attempt->challenge_type,
        ACME_ALL_CHALLENGES & ~attempt->challenge_type,
    };
    for (size_t i = 0; i < LENGTH_OF(choices); i++) {
        if ((choices[i] & attempt->site->challenges) && find_challenge(authorization, choices[i]))
            return choices[i];
    }
    return ACME_NO_CHALLENGE;
}

static bool set_challenge(struct acme_attempt *attempt, enum acme_challenge_type type,
                          const char *name, const char *token)
{
    struct acme_challenge *challenge = &attempt->progress->order.challenge;
    struct text answer = {0};
    text_printf(&answer, "%s.", token);
    bool ok = jws_add_thumbprint(attempt->account_key, &answer);
    if (ok && (challenge->type != type || strcmp(challenge->key_authorization, answer.data) != 0)) {
        challenge->type = type;
        snprintf(challenge->name, sizeof challenge->name, "%s", name);
        snprintf(challenge->key_authorization, sizeof challenge->key_authorization, "%s",
                 answer.data);
        attempt->has_advanced = true;
    }
    text_free(&answer);
    return ok;
}

static enum acme_verdict poll_authorization(struct acme_attempt *attempt)
{
    const json_t *urls = json_object_get(attempt->order, "authorizations");
    attempt->is_challenge_sent = true;
    return poll_again(attempt, ACME_STEP_AUTHORIZATION,
                      json_string_value(json_array_get(urls, attempt->authorization)));
}

static enum acme_verdict begin_challenge(struct acme_attempt *attempt, const json_t *authorization,
                                         const char *name)
{
    if (!acme_site_has_name(attempt->site, slice_of(name)))
        return fail(attempt, ACME_REFUSED, NULL,
                    "the authority asks for proof of '%s', which was not ordered", name);
    enum acme_challenge_type type = choose_type(attempt, authorization, name);
    if (type == ACME_NO_CHALLENGE)
        return fail(attempt, ACME_REFUSED, NULL,
                    "the authority offers no challenge for %s that the listeners can answer%s",
                    name,
                    find_challenge(authorization, ACME_HTTP_01)
                        ? "; add a listener with mode http and no tls on port 80"
                        : "");
    const json_t *challenge = find_challenge(authorization, type);
    const char *token = acme_string_at(challenge, "token");
    if (!acme_is_token(slice_of(token)))
        return fail_step(attempt, ACME_REFUSED, "its token is malformed");
    if (!set_challenge(attempt, type, name, token))
        return fail_step(attempt, ACME_OUTAGE, "out of memory");
    attempt->challenge_type = type;
    if (!has_status(challenge, "pending"))
        return poll_authorization(attempt);
    return go_to(attempt, ACME_STEP_CHALLENGE, acme_string_at(challenge, "url"));
}

static enum acme_verdict on_authorization(struct acme_attempt *attempt, const json_t *authorization)
{
    const char *name = acme_string_at(json_object_get(authorization, "identifier"), "value");
    bool is_pending =
        has_status(authorization, "pending") || has_status(authorization, "processing");
    if (has_status(authorization, "valid") ||
        (is_pending && has_status(attempt->order, "invalid"))) {
        attempt->authorization++;
        attempt->polls = 0;
        attempt->is_challenge_sent = false;
        return go_to_authorization(attempt);
    }
    if (!is_pending)
        return fail_authorization(attempt, authorization, name);
    if (!attempt->is_challenge_sent)
        return begin_challenge(attempt, authorization, name);
    /* Some authorities go on trying a challenge that has failed, and only note the error. */
    const json_t *challenge = find_challenge(authorization, attempt->challenge_type);
    if (attempt->polls == MAX_POLLS && json_object_get(challenge, "error"))
        return fail_authorization(attempt, authorization, name);
    return poll_authorization(attempt);
}

/* The certificate. */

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
        return fail(attempt, ACME_REFUSED, NULL, "the certificate that was issued %s", fault);
    time_t seconds_left = credential_valid_until(&issued->credential) - authority_now;
    issued->life_left = MIN(seconds_left, ACME_LONGEST_WAIT / SECOND) * SECOND;
    issued->obtained_at = now;
    issued->authority = hash_bytes(slice_of(attempt->site->directory));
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
        return fail_step(attempt, attempt->step == ACME_STEP_NEW_ORDER ? ACME_REFUSED : ACME_OUTAGE,
                         "the answer is not a JSON object");
    switch (attempt->step) {
    case ACME_STEP_DIRECTORY:
        return on_directory(attempt, object);
    case ACME_STEP_ACCOUNT:
        return on_account(attempt, response, object);
    case ACME_STEP_CONTACT:
        return go_to_order(attempt);
    case ACME_STEP_NEW_ORDER:
        return on_new_order(attempt, response, object);
    case ACME_STEP_ORDER:
    case ACME_STEP_FINALIZE:
        return on_order(attempt, object);
    case ACME_STEP_AUTHORIZATION:
        return on_authorization(attempt, object);
    case ACME_STEP_CHALLENGE:
        return poll_authorization(attempt);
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
                                  const json_t *problem)
{
    bool is_bad_nonce = acme_problem_is(problem, "badNonce");
    if (was_signed && is_bad_nonce && ++attempt->bad_nonces <= MAX_BAD_NONCES)
        return ACME_CONTINUE;
    /* An error with no problem document may come from a proxy on the way, so the order is kept. */
    bool is_refusal = was_signed && !is_bad_nonce && status >= 400 && status < 500 &&
                      status != 408 && (json_is_object(problem) || status == 404);
    enum acme_failure failure = status == 429 || acme_problem_is(problem, "rateLimited")
                                    ? ACME_RATE_LIMITED
                                : is_refusal ? ACME_REFUSED
                                             : ACME_OUTAGE;
    enum acme_verdict verdict;
    if (failure == ACME_REFUSED && attempt->retry_after == 0 && recover(attempt, problem, &verdict))
        return verdict;
    return fail(attempt, failure, problem, "cannot %s: the authority answered %u",
                step_names[attempt->step], status);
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
        return fail_step(attempt, ACME_OUTAGE, response->error);

    struct slice nonce = http_head_value(&response->head, "Replay-Nonce");
    attempt->nonce[0] = '\0';
    if (acme_is_token(nonce))
        snprintf(attempt->nonce, sizeof attempt->nonce, "%.*s", SLICE_ARGS(nonce));
    attempt->retry_after = read_retry_after(&response->head, now);

    json_t *object = json_loadb(response->body.data, response->body.length, 0, NULL);
    enum acme_verdict verdict = ACME_CONTINUE;
    if (response->head.status / 100 != 2) {
        verdict = on_error(attempt, response->head.status, was_signed, object);
    } else if (was_signed || is_directory) {
        attempt->bad_nonces = 0;
        verdict = on_success(attempt, response, object, now);
    } else if (!attempt->nonce[0]) {
        verdict = fail_step(attempt, ACME_OUTAGE, "the authority gave no nonce");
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
