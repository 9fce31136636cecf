#include "acme/authorization.h"

#include <stdio.h>

#include "acme/jws.h"
#include "acme/problem.h"
#include "acme/step.h"
#include "io/tls/acme_certificates.h"

/* An invalid order seldom says why, so its authorizations are read too. */
enum acme_verdict acme_go_to_authorization(struct acme_attempt *attempt)
{
    const json_t *urls = json_object_get(attempt->order, "authorizations");
    if (attempt->authorization < json_array_size(urls))
        return acme_go_to(attempt, ACME_STEP_AUTHORIZATION,
                          json_string_value(json_array_get(urls, attempt->authorization)));
    if (acme_has_status(attempt->order, "invalid"))
        return acme_fail(attempt, ACME_REFUSED, json_object_get(attempt->order, "error"),
                         "the authority gave up the order");
    return acme_go_to(attempt, ACME_STEP_ORDER, attempt->progress->order.url);
}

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
            return acme_fail(attempt, ACME_CHALLENGE_FAILED, problem,
                             "the %s challenge for %s failed", acme_challenge_name(type), name);
        }
    }
    bool was_tried = attempt->progress->order.challenge.type != ACME_NO_CHALLENGE;
    return acme_fail(attempt, was_tried ? ACME_CHALLENGE_FAILED : ACME_REFUSED, NULL,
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

enum acme_verdict acme_poll_authorization(struct acme_attempt *attempt)
{
    const json_t *urls = json_object_get(attempt->order, "authorizations");
    attempt->is_challenge_sent = true;
    return acme_poll_again(attempt, ACME_STEP_AUTHORIZATION,
                           json_string_value(json_array_get(urls, attempt->authorization)));
}

static enum acme_verdict begin_challenge(struct acme_attempt *attempt, const json_t *authorization,
                                         const char *name)
{
    if (!acme_id_has_name(attempt->site->id, slice_of(name)))
        return acme_fail(attempt, ACME_REFUSED, NULL,
                         "the authority asks for proof of '%s', which was not ordered", name);
    enum acme_challenge_type type = choose_type(attempt, authorization, name);
    if (type == ACME_NO_CHALLENGE)
        return acme_fail(attempt, ACME_REFUSED, NULL,
                         "the authority offers no challenge for %s that the listeners can answer%s",
                         name,
                         find_challenge(authorization, ACME_HTTP_01)
                             ? "; add a listener with mode http and no tls on port 80"
                             : "");
    const json_t *challenge = find_challenge(authorization, type);
    const char *token = acme_string_at(challenge, "token");
    if (!acme_is_token(slice_of(token)))
        return acme_fail_step(attempt, ACME_REFUSED, "its token is malformed");
    if (!set_challenge(attempt, type, name, token))
        return acme_fail_step(attempt, ACME_OUTAGE, "out of memory");
    attempt->challenge_type = type;
    if (!acme_has_status(challenge, "pending"))
        return acme_poll_authorization(attempt);
    return acme_go_to(attempt, ACME_STEP_CHALLENGE, acme_string_at(challenge, "url"));
}

enum acme_verdict acme_on_authorization(struct acme_attempt *attempt, const json_t *authorization)
{
    const char *name = acme_string_at(json_object_get(authorization, "identifier"), "value");
    bool is_pending =
        acme_has_status(authorization, "pending") || acme_has_status(authorization, "processing");
    if (acme_has_status(authorization, "valid") ||
        (is_pending && acme_has_status(attempt->order, "invalid"))) {
        attempt->authorization++;
        attempt->polls = 0;
        attempt->is_challenge_sent = false;
        return acme_go_to_authorization(attempt);
    }
    if (!is_pending)
        return fail_authorization(attempt, authorization, name);
    if (!attempt->is_challenge_sent)
        return begin_challenge(attempt, authorization, name);
    /* Some authorities go on trying a challenge that has failed, and only note the error. */
    const json_t *challenge = find_challenge(authorization, attempt->challenge_type);
    if (attempt->polls == ACME_MAX_POLLS && json_object_get(challenge, "error"))
        return fail_authorization(attempt, authorization, name);
    return acme_poll_authorization(attempt);
}
