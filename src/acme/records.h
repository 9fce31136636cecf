/* What the ACME client stores, and its form in a file: a heading, then lines of a name and a value,
 * then PEM. Nothing here does I/O, and any thread may call these. */
#pragma once

#include "acme/site.h"
#include "base/clock.h"
#include "base/text.h"
#include "io/tls/credential.h"

/* Each of these counts the final NUL. */
#define ACME_URL_SIZE 1024
#define ACME_TOKEN_SIZE 256 /* also of a nonce */
#define ACME_ERROR_SIZE 600

#define ACME_LATEST_TIME (7000000000 * SECOND) /* leaves room to add any wait */
#define ACME_LONGEST_WAIT (3650 * DAY)

/* A challenge that the authority may be checking. */
struct acme_challenge {
    enum acme_challenge_type type; /* ACME_NO_CHALLENGE if there is none */
    char name[256];
    char key_authorization[ACME_TOKEN_SIZE + 64]; /* the token, a dot and the thumbprint */
};

/* An order that is under way. A new process goes on with it, and makes no other. */
struct acme_order {
    char url[ACME_URL_SIZE]; /* empty if there is no order */
    char key[512];           /* of the certificate to be, as PEM */
    nanos placed_at;         /* wall time */
    struct acme_challenge challenge;
};

/* How far a site has come since its last certificate, and when it may try again. */
struct acme_progress {
    struct acme_order order;
    nanos since;        /* the wall time from which the next two count */
    nanos wait;         /* the client's own back-off */
    nanos retry_after;  /* the wait that the authority asked for */
    nanos outage_delay; /* this and the next two are the last back-off of each kind */
    nanos refusal_delay;
    nanos crash_delay;
    uint64_t settings;          /* the site's, when `wait` was chosen */
    unsigned failed_challenges; /* a set of types */
    enum acme_challenge_type next_challenge;
    char error[ACME_ERROR_SIZE]; /* printable */
};

/* A key and its chain share one file, so that no crash can part them. */
struct acme_certificate {
    struct credential credential; /* `leaf` is NULL if there is none */
    uint64_t authority;           /* a hash of the directory's URL */
    nanos obtained_at;            /* by this machine's clock */
    nanos life_left;              /* at that time, by the authority's clock */
    enum acme_challenge_type challenge;
};

/* Whether text can be a nonce or a token, and a URL. */
bool acme_is_token(struct slice text);
bool acme_is_url(struct slice text);

/* Keeps the start of any text as the error, on one line that is safe to show. */
void acme_progress_set_error(struct acme_progress *progress, struct slice error);

void acme_progress_write(const struct acme_progress *progress, struct text *out);

/* Leaves out whatever is damaged. */
void acme_progress_read(struct slice content, struct acme_progress *progress);

/* Returns the key of an account's file, or NULL if it is damaged. */
EVP_PKEY *acme_account_read(struct slice content);

bool acme_certificate_write(const struct acme_certificate *certificate, struct text *out);

/* Returns NULL, or a phrase that follows "the certificate". The result then has no credential. */
const char *acme_certificate_read(struct slice content, struct acme_certificate *certificate);
