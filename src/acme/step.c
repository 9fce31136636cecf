#include "acme/step.h"

#include <stdio.h>

#include "acme/problem.h"

#define FIRST_POLL_DELAY (100 * MILLISECOND)
#define MAX_POLL_DELAY (5 * SECOND)

/* A longer wait ends the try, so that other sites get theirs. */
#define MAX_POLL_RETRY_AFTER MINUTE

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

const char *acme_step_name(enum acme_step step)
{
    return step_names[step];
}

enum acme_verdict acme_fail(struct acme_attempt *attempt, enum acme_failure failure,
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

enum acme_verdict acme_fail_step(struct acme_attempt *attempt, enum acme_failure failure,
                                 const char *why)
{
    return acme_fail(attempt, failure, NULL, "cannot %s: %s", step_names[attempt->step], why);
}

enum acme_verdict acme_go_to(struct acme_attempt *attempt, enum acme_step step, const char *url)
{
    if (!url || !acme_is_url(slice_of(url)))
        return acme_fail(attempt, ACME_REFUSED, NULL, "cannot %s: the authority gave no usable URL",
                         step_names[step]);
    attempt->step = step;
    snprintf(attempt->url, sizeof attempt->url, "%s", url);
    return ACME_CONTINUE;
}

enum acme_verdict acme_poll_again(struct acme_attempt *attempt, enum acme_step step,
                                  const char *url)
{
    const struct acme_challenge *challenge = &attempt->progress->order.challenge;
    if (attempt->retry_after > MAX_POLL_RETRY_AFTER)
        return acme_fail(attempt, ACME_OUTAGE, NULL, "the authority needs more time for the order");
    if (attempt->polls == ACME_MAX_POLLS && step == ACME_STEP_AUTHORIZATION)
        return acme_fail(attempt, ACME_CHALLENGE_FAILED, NULL,
                         "the authority did not finish the %s challenge for %s",
                         acme_challenge_name(challenge->type), challenge->name);
    if (attempt->polls == ACME_MAX_POLLS)
        return acme_fail(attempt, ACME_OUTAGE, NULL, "the authority did not finish the order");
    nanos own = MIN(FIRST_POLL_DELAY << attempt->polls, MAX_POLL_DELAY);
    attempt->polls++;
    attempt->delay = MAX(own, attempt->retry_after);
    return acme_go_to(attempt, step, url);
}
