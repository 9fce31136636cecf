/* The ways in which a step of an attempt ends: with the next step, a poll or a failure. Only the
 * thread that has the attempt may call these. */
#pragma once

#include "acme/attempt.h"

#define ACME_MAX_POLLS 30 /* about two minutes */

/* A phrase that follows "cannot". */
const char *acme_step_name(enum acme_step step);

/* `url` is the authority's, and may be NULL. The attempt fails if it is not usable. */
enum acme_verdict acme_go_to(struct acme_attempt *attempt, enum acme_step step, const char *url);

/* Asks again later, unless that has gone on for too long. */
enum acme_verdict acme_poll_again(struct acme_attempt *attempt, enum acme_step step,
                                  const char *url);

/* `problem` may be NULL. */
PRINTF_LIKE(4)
enum acme_verdict acme_fail(struct acme_attempt *attempt, enum acme_failure failure,
                            const json_t *problem, const char *format, ...);

/* The error names the step under way. */
enum acme_verdict acme_fail_step(struct acme_attempt *attempt, enum acme_failure failure,
                                 const char *why);
