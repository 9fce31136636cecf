/* One try to get a certificate, as the steps of RFC 8555. An attempt makes each request and judges
 * each response, and does no I/O. One thread at a time may use it. */
#pragma once

#include <jansson.h>

#include "acme/schedule.h"
#include "upstream/fetch.h"

#define ACME_MAX_RESPONSE_SIZE ((size_t)256 << 10)

enum acme_step {
    ACME_STEP_DIRECTORY,
    ACME_STEP_ACCOUNT,
    ACME_STEP_CONTACT,
    ACME_STEP_NEW_ORDER,
    ACME_STEP_ORDER,
    ACME_STEP_AUTHORIZATION,
    ACME_STEP_CHALLENGE,
    ACME_STEP_FINALIZE,
    ACME_STEP_DOWNLOAD,
};

enum acme_verdict {
    ACME_CONTINUE, /* send the next request after `delay` */
    ACME_ISSUED,   /* `issued` is the certificate */
    ACME_FAILED,   /* `failure` and `retry_after` say how, and the progress has the error */
};

struct acme_attempt {
    /* The caller sets these four, and zeroes the rest. */
    const struct acme_site *site;
    struct acme_progress *progress;
    EVP_PKEY *account_key;
    enum acme_challenge_type challenge_type;

    /* The outcome of the last response. */
    bool has_advanced; /* the order has changed: store it, and answer its challenge, at once */
    nanos delay;
    nanos retry_after;
    enum acme_failure failure;
    struct acme_certificate issued;

    enum acme_step step;
    char url[ACME_URL_SIZE]; /* of that step */
    char nonce[ACME_TOKEN_SIZE];
    char account_url[ACME_URL_SIZE];
    json_t *directory;
    json_t *order;
    size_t authorization; /* the index of the one in hand */
    unsigned bad_nonces;  /* in a row */
    unsigned polls;       /* of the resource in hand */
    bool is_challenge_sent;
    bool is_finalized;

    /* Each of these may happen only once, so that every attempt ends. */
    bool has_ordered;
    bool has_registered_again;
    bool has_reread_order;
};

struct acme_request {
    const char *method;
    const char *url; /* lasts until the response is judged */
    struct text body;
};

/* The caller frees the body. Returns false when memory runs out. */
bool acme_attempt_request(struct acme_attempt *attempt, struct acme_request *request);

/* `now` is the wall clock. */
enum acme_verdict acme_attempt_judge(struct acme_attempt *attempt,
                                     const struct fetch_response *response, nanos now);

/* Whether the request under way creates an order, whose URL only the response tells. */
bool acme_attempt_is_ordering(const struct acme_attempt *attempt);

/* Also frees the account's key. */
void acme_attempt_finish(struct acme_attempt *attempt);
