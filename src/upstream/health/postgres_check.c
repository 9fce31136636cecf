/* The check of PostgreSQL. It signs in, asks whether the server is in recovery if a role is wanted,
 * and ends with Terminate, so that the server logs nothing. */
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/md5.h>

#include "upstream/health/check.h"
#include "upstream/health/wire.h"

#define DEFAULT_USER "postgres"
#define DEFAULT_DATABASE "postgres"
#define ROLE_QUERY "SELECT pg_catalog.pg_is_in_recovery()"
#define SCRAM_MECHANISM "SCRAM-SHA-256"
#define NOT_POSTGRES "its answer is not in PostgreSQL's protocol"
#define ACCEPTS_CONNECTIONS "it accepts connections"

#define PROTOCOL_3_0 0x30000
#define SSL_REQUEST_CODE 80877103
#define LENGTH_SIZE 4
#define MAX_MESSAGE_SIZE 16384
#define MD5_SALT_SIZE 4

enum message_type {
    UNTYPED = 0, /* the client's first message has no type */
    PASSWORD_MESSAGE = 'p',
    QUERY = 'Q',
    TERMINATE = 'X',
    AUTHENTICATION = 'R',
    DATA_ROW = 'D',
    ERROR_RESPONSE = 'E',
    NOTICE_RESPONSE = 'N',
    READY_FOR_QUERY = 'Z',
};

enum auth_request {
    AUTH_OK = 0,
    AUTH_CLEARTEXT = 3,
    AUTH_MD5 = 5,
    AUTH_SASL = 10,
    AUTH_SASL_CONTINUE = 11,
    AUTH_SASL_FINAL = 12,
};

enum step {
    AWAIT_FIRST_ANSWER,
    AWAIT_TLS,
    AWAIT_AUTH_REQUEST,
    AWAIT_SCRAM_CHALLENGE,
    AWAIT_SCRAM_SIGNATURE,
    AWAIT_AUTH_OK,
    AWAIT_READY,
    AWAIT_ROW,
};

static const char *user_of(const struct health_config *health)
{
    return health->login.user ? health->login.user : DEFAULT_USER;
}

/* Adds a message with this body, and frees the body. */
static void add_message(struct text *out, enum message_type type, struct text *body)
{
    if (type != UNTYPED)
        wire_add_big_endian(out, type, 1);
    wire_add_big_endian(out, LENGTH_SIZE + body->length, LENGTH_SIZE);
    text_add(out, text_slice(body));
    out->failed |= body->failed;
    text_free(body);
}

static void add_startup(const struct health_config *health, struct text *out)
{
    struct text body = {0};
    wire_add_big_endian(&body, PROTOCOL_3_0, 4);
    wire_add_string(&body, "user");
    wire_add_string(&body, user_of(health));
    wire_add_string(&body, "database");
    wire_add_string(&body, health->database ? health->database : DEFAULT_DATABASE);
    wire_add_string(&body, "application_name");
    wire_add_string(&body, "evenkeel");
    wire_add_string(&body, "");
    add_message(out, UNTYPED, &body);
}

static void write_request(const struct health_config *health,
                          const struct backend_config *backend UNUSED, struct text *out)
{
    if (!health->uses_starttls) {
        add_startup(health, out);
        return;
    }
    struct text body = {0};
    wire_add_big_endian(&body, SSL_REQUEST_CODE, 4);
    add_message(out, UNTYPED, &body);
}

/* Adds the MD5 of `secret` followed by `salt`, in hexadecimal. */
static void add_md5(struct text *out, struct slice secret, struct slice salt)
{
    struct text input = {0};
    unsigned char digest[MD5_DIGEST_LENGTH] = {0};
    text_add(&input, secret);
    text_add(&input, salt);
    out->failed |=
        input.failed || !EVP_Digest(input.data, input.length, digest, NULL, EVP_md5(), NULL);
    ERR_clear_error();
    text_free(&input);
    for (size_t i = 0; i < sizeof digest; i++)
        text_add_number(out, digest[i], 16, 2);
}

static void add_md5_answer(const struct health_config *health, struct slice salt, struct text *body)
{
    struct text stored = {0};
    add_md5(&stored, slice_of(health->login.password), slice_of(user_of(health)));
    text_add_string(body, "md5");
    add_md5(body, text_slice(&stored), salt);
    wire_add_string(body, "");
    body->failed |= stored.failed;
    text_free(&stored);
}

static bool offers_scram(struct wire mechanisms)
{
    while (!mechanisms.is_short) {
        if (slice_is(wire_take_string(&mechanisms), SCRAM_MECHANISM))
            return true;
    }
    return false;
}

static void add_sasl_start(struct scram *scram, struct text *body)
{
    struct text first = {.failed = !scram_init(scram)};
    scram_add_first(scram, "", &first);
    wire_add_string(body, SCRAM_MECHANISM);
    wire_add_big_endian(body, first.length, 4);
    text_add(body, text_slice(&first));
    body->failed |= first.failed;
    text_free(&first);
}

/* Each function that reads a message returns true once the check has its verdict. A client may hang
 * up when it is asked for a password, and the server does not log that. */
static bool answer_auth_request(const struct health_config *health, enum auth_request request,
                                struct wire message, struct check_outcome *outcome)
{
    struct check_progress *progress = outcome->progress;
    if (!health->login.password && health->role == ROLE_ANY)
        return check_finish(outcome, true, ACCEPTS_CONNECTIONS);
    struct text body = {0};
    bool is_scram = request == AUTH_SASL && offers_scram(message);
    if (!is_scram && request != AUTH_MD5 && request != AUTH_CLEARTEXT)
        return check_finish(outcome, false,
                            "it asks for a way to sign in that checks lack; give this user "
                            "scram-sha-256 in pg_hba.conf");
    if (!health->login.password)
        return check_finish(outcome, false, "it asks for a password; set health.password");
    if (is_scram)
        add_sasl_start(&progress->scram, &body);
    else if (request == AUTH_MD5)
        add_md5_answer(health, wire_take(&message, MD5_SALT_SIZE), &body);
    else
        wire_add_string(&body, health->login.password);
    add_message(&progress->to_send, PASSWORD_MESSAGE, &body);
    progress->step = is_scram ? AWAIT_SCRAM_CHALLENGE : AWAIT_AUTH_OK;
    return false;
}

static bool answer_scram_challenge(const struct health_config *health, struct slice challenge,
                                   struct check_outcome *outcome)
{
    struct check_progress *progress = outcome->progress;
    struct text body = {0};
    const char *fault = scram_add_final(&progress->scram, "", health->login.password, challenge,
                                        outcome->scram_key, &body);
    if (fault)
        return check_finish(outcome, false, "%s", fault);
    add_message(&progress->to_send, PASSWORD_MESSAGE, &body);
    progress->step = AWAIT_SCRAM_SIGNATURE;
    return false;
}

static bool read_authentication(const struct health_config *health, struct wire message,
                                struct check_outcome *outcome)
{
    struct check_progress *progress = outcome->progress;
    enum step step = progress->step;
    enum auth_request request = wire_take_big_endian(&message, 4);
    if (message.is_short)
        return check_finish(outcome, false, NOT_POSTGRES);
    if (request == AUTH_OK && (step == AWAIT_AUTH_REQUEST || step == AWAIT_AUTH_OK)) {
        progress->step = AWAIT_READY;
        return false;
    }
    if (step == AWAIT_AUTH_REQUEST)
        return answer_auth_request(health, request, message, outcome);
    if (step == AWAIT_SCRAM_CHALLENGE && request == AUTH_SASL_CONTINUE)
        return answer_scram_challenge(health, message.rest, outcome);
    if (step != AWAIT_SCRAM_SIGNATURE)
        return check_finish(outcome, false, NOT_POSTGRES);
    progress->step = AWAIT_AUTH_OK;
    if (request == AUTH_SASL_FINAL && scram_verify(&progress->scram, message.rest))
        return false;
    return check_finish(outcome, false, "it did not prove that it knows the password");
}

static bool read_ready(const struct health_config *health, struct check_outcome *outcome)
{
    if (outcome->progress->step != AWAIT_READY)
        return check_finish(outcome, false, NOT_POSTGRES);
    if (health->role == ROLE_ANY)
        return check_finish(outcome, true, "signed in");
    struct text body = {0};
    wire_add_string(&body, ROLE_QUERY);
    add_message(&outcome->progress->to_send, QUERY, &body);
    outcome->progress->step = AWAIT_ROW;
    return false;
}

static bool read_row(const struct health_config *health, struct wire message,
                     struct check_outcome *outcome)
{
    wire_take(&message, 2); /* the number of columns */
    struct slice value = wire_take(&message, wire_take_big_endian(&message, 4));
    bool is_replica = slice_is(value, "t");
    if (outcome->progress->step != AWAIT_ROW || (!is_replica && !slice_is(value, "f")))
        return check_finish(outcome, false, NOT_POSTGRES);
    return check_finish_for_role(outcome, health->role, is_replica,
                                 is_replica ? "it is a replica" : "it is a primary");
}

static struct slice error_field(struct wire message, char wanted)
{
    while (!message.is_short) {
        char name = (char)wire_take_byte(&message);
        struct slice value = wire_take_string(&message);
        if (name == wanted)
            return value;
    }
    return slice_of("");
}

static bool read_error(const struct health_config *health, struct wire message,
                       struct check_outcome *outcome)
{
    struct slice sqlstate = error_field(message, 'C');
    /* Class 28 is "invalid authorization", and 3D "invalid catalog name". */
    if (!health->login.user &&
        (slice_starts_with(sqlstate, "28") || slice_starts_with(sqlstate, "3D")))
        return check_finish(outcome, true, ACCEPTS_CONNECTIONS);
    return check_finish_quoting(
        outcome, false, "it says: ", error_field(message, 'M'),
        slice_is(sqlstate, "28P01") ? "; check health.user and health.password" : "");
}

static bool read_message(const struct health_config *health, enum message_type type,
                         struct wire message, struct check_outcome *outcome)
{
    switch (type) {
    case AUTHENTICATION:
        return read_authentication(health, message, outcome);
    case READY_FOR_QUERY:
        return read_ready(health, outcome);
    case DATA_ROW:
        return read_row(health, message, outcome);
    case ERROR_RESPONSE:
        return read_error(health, message, outcome);
    case NOTICE_RESPONSE:
        return false;
    default:
        return outcome->progress->step < AWAIT_READY && check_finish(outcome, false, NOT_POSTGRES);
    }
}

static bool read_messages(const struct health_config *health, struct slice response,
                          struct check_outcome *outcome)
{
    for (;;) {
        struct wire input = {.rest = slice_from(response, outcome->progress->consumed)};
        enum message_type type = wire_take_byte(&input);
        size_t size = wire_take_big_endian(&input, LENGTH_SIZE);
        if (input.is_short)
            return false;
        if (size < LENGTH_SIZE || size > MAX_MESSAGE_SIZE)
            return check_finish(outcome, false, NOT_POSTGRES);
        struct wire message = {.rest = wire_take(&input, size - LENGTH_SIZE)};
        if (input.is_short)
            return false;
        outcome->progress->consumed += 1 + size;
        if (read_message(health, type, message, outcome))
            return true;
    }
}

static bool read_tls_answer(struct slice response, struct check_outcome *outcome)
{
    if (response.length == 0)
        return false;
    if (response.data[0] == 'N')
        return check_finish(outcome, false, "it offers no TLS; turn that on, or remove health.tls");
    if (response.data[0] != 'S')
        return check_finish(outcome, false, "it did not accept the request for TLS");
    outcome->progress->consumed = 1;
    outcome->progress->wants_tls = true;
    outcome->progress->step = AWAIT_TLS;
    return false;
}

static bool advance(const struct health_config *health, struct slice response,
                    struct check_outcome *outcome)
{
    struct check_progress *progress = outcome->progress;
    if (progress->wants_tls)
        return false;
    if (progress->step == AWAIT_FIRST_ANSWER && health->uses_starttls)
        return read_tls_answer(response, outcome);
    if (progress->step == AWAIT_TLS)
        add_startup(health, &progress->to_send);
    progress->step = MAX(progress->step, AWAIT_AUTH_REQUEST);
    return read_messages(health, response, outcome);
}

static bool evaluate(const struct health_config *health, struct slice response, bool is_final,
                     struct check_outcome *outcome)
{
    if (!advance(health, response, outcome))
        return is_final && check_finish(outcome, false, NO_WHOLE_ANSWER);
    if (outcome->progress->step >= AWAIT_READY)
        add_message(&outcome->progress->to_send, TERMINATE, &(struct text){0});
    return true;
}

const struct check_kind postgres_check = {
    .write_request = write_request, .evaluate = evaluate, .needs_clean_end = true};
