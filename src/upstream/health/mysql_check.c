/* The check of MySQL and MariaDB. It signs in, asks whether the server is read-only if a role is
 * wanted, and ends with COM_QUIT, so that the server counts no aborted connection. */
#include <stdio.h>

#include "upstream/health/check.h"
#include "upstream/health/wire.h"

#define DEFAULT_USER "evenkeel"
#define ROLE_QUERY "SELECT @@global.read_only, @@global.innodb_read_only"
#define NOT_MYSQL "its answer is not in MySQL's protocol"

#define PROTOCOL_VERSION 10
#define HEADER_SIZE 4
#define MAX_PAYLOAD_SIZE 16384
#define MAX_SEQUENCE 16 /* bounds the rounds of a login, and so its RSA work */
#define UTF8MB4_GENERAL_CI 45
#define NONCE_FIRST_PART 8

enum capability {
    CLIENT_LONG_PASSWORD = 0x1,
    CLIENT_CONNECT_WITH_DB = 0x8,
    CLIENT_PROTOCOL_41 = 0x200,
    CLIENT_SSL = 0x800,
    CLIENT_SECURE_CONNECTION = 0x8000,
    CLIENT_PLUGIN_AUTH = 0x80000,
};

/* The first byte of a payload. */
enum {
    COM_QUIT = 0x01,
    COM_QUERY = 0x03,
    OK_PACKET = 0x00,
    AUTH_MORE_DATA = 0x01,
    AUTH_SWITCH_REQUEST = 0xfe,
    EOF_PACKET = 0xfe,
    ERR_PACKET = 0xff,
};

enum {
    ER_ACCESS_DENIED = 1045,
    ER_ACCESS_DENIED_NO_PASSWORD = 1698,
};

enum step {
    AWAIT_GREETING,
    AWAIT_TLS,
    AWAIT_LOGIN,
    AWAIT_COLUMNS,
    AWAIT_ROW,
};

static const char *password_of(const struct health_config *health)
{
    return health->login.password ? health->login.password : "";
}

/* Sends the payload as the next packet, and frees it. */
static void send_packet(struct check_progress *progress, struct text *payload)
{
    wire_add_little_endian(&progress->to_send, payload->length, 3);
    wire_add_little_endian(&progress->to_send, progress->mysql.sequence++, 1);
    text_add(&progress->to_send, text_slice(payload));
    progress->to_send.failed |= payload->failed;
    text_free(payload);
}

static void send_command(struct check_progress *progress, uint8_t command, const char *argument)
{
    struct text payload = {0};
    wire_add_little_endian(&payload, command, 1);
    text_add_string(&payload, argument);
    progress->mysql.sequence = 0;
    send_packet(progress, &payload);
}

/* Returns the start of the handshake response. Sent alone, it is the request for TLS. */
static struct text begin_response(const struct health_config *health)
{
    struct text payload = {0};
    wire_add_little_endian(&payload,
                           CLIENT_LONG_PASSWORD | CLIENT_PROTOCOL_41 | CLIENT_SECURE_CONNECTION |
                               CLIENT_PLUGIN_AUTH | (health->uses_starttls ? CLIENT_SSL : 0) |
                               (health->database ? CLIENT_CONNECT_WITH_DB : 0),
                           4);
    wire_add_little_endian(&payload, MAX_PAYLOAD_SIZE, 4);
    wire_add_little_endian(&payload, UTF8MB4_GENERAL_CI, 1);
    text_add_repeated(&payload, '\0', 23); /* reserved */
    return payload;
}

static void send_login(const struct health_config *health, struct check_progress *progress)
{
    struct text proof = {0};
    mysql_auth_begin(&progress->mysql, password_of(health), &proof);
    struct text payload = begin_response(health);
    wire_add_string(&payload, health->login.user ? health->login.user : DEFAULT_USER);
    wire_add_little_endian(&payload, proof.length, 1);
    text_add(&payload, text_slice(&proof));
    if (health->database)
        wire_add_string(&payload, health->database);
    wire_add_string(&payload, mysql_plugin_name(progress->mysql.plugin));
    payload.failed |= proof.failed;
    text_free(&proof);
    send_packet(progress, &payload);
    progress->step = AWAIT_LOGIN;
}

/* Each function that reads a packet returns true once the check has its verdict. */
static bool read_greeting(const struct health_config *health, struct wire packet,
                          struct check_outcome *outcome)
{
    uint8_t version = wire_take_byte(&packet);
    wire_take_string(&packet); /* the server's version */
    wire_take(&packet, 4);     /* the connection's id */
    struct slice nonce_start = wire_take(&packet, NONCE_FIRST_PART);
    wire_take(&packet, 1);
    uint32_t capabilities = wire_take_little_endian(&packet, 2);
    wire_take(&packet, 16); /* the character set, the status, more capabilities, and padding */
    struct slice nonce_end = wire_take(&packet, MYSQL_NONCE_SIZE - NONCE_FIRST_PART);
    wire_take_string(&packet); /* the NUL after the nonce */
    if (packet.is_short || version != PROTOCOL_VERSION || !(capabilities & CLIENT_PROTOCOL_41))
        return check_finish(outcome, false, NOT_MYSQL);
    if (health->uses_starttls && !(capabilities & CLIENT_SSL))
        return check_finish(outcome, false, "it offers no TLS; turn that on, or remove health.tls");

    struct check_progress *progress = outcome->progress;
    struct mysql_login *login = &progress->mysql;
    memcpy(login->nonce, nonce_start.data, nonce_start.length);
    memcpy(login->nonce + nonce_start.length, nonce_end.data, nonce_end.length);
    login->is_secure = health->uses_starttls || address_is_unix(&outcome->backend->address.address);
    /* If the user has another plugin than this one, the server asks for a switch. */
    bool is_sha2 =
        slice_is(wire_take_string(&packet), mysql_plugin_name(MYSQL_CACHING_SHA2_PASSWORD));
    login->plugin = is_sha2 ? MYSQL_CACHING_SHA2_PASSWORD : MYSQL_NATIVE_PASSWORD;
    if (health->uses_starttls) {
        struct text request = begin_response(health);
        send_packet(progress, &request);
        progress->wants_tls = true;
        progress->step = AWAIT_TLS;
    } else {
        send_login(health, progress);
    }
    return false;
}

static bool read_auth_switch(const struct health_config *health, struct wire packet,
                             struct check_outcome *outcome)
{
    struct mysql_login *login = &outcome->progress->mysql;
    struct slice plugin = wire_take_string(&packet);
    if (!mysql_auth_choose(login, plugin))
        return check_finish_quoting(outcome, !health->login.user, "it asks for the plugin '",
                                    plugin,
                                    "'; give the check a user with mysql_native_password or "
                                    "caching_sha2_password");
    if (packet.rest.length >= MYSQL_NONCE_SIZE)
        memcpy(login->nonce, packet.rest.data, MYSQL_NONCE_SIZE);
    struct text proof = {0};
    mysql_auth_begin(login, password_of(health), &proof);
    send_packet(outcome->progress, &proof);
    return false;
}

static bool read_more_auth_data(const struct health_config *health, struct slice data,
                                struct check_outcome *outcome)
{
    struct text answer = {0};
    if (!mysql_auth_continue(&outcome->progress->mysql, password_of(health), data, &answer))
        return check_finish(outcome, false, "its %s exchange cannot be followed; try health.tls",
                            mysql_plugin_name(outcome->progress->mysql.plugin));
    if (answer.length > 0 || answer.failed)
        send_packet(outcome->progress, &answer);
    return false;
}

static bool read_login_reply(const struct health_config *health, struct wire packet,
                             struct check_outcome *outcome)
{
    uint8_t type = wire_take_byte(&packet);
    if (type == AUTH_SWITCH_REQUEST)
        return read_auth_switch(health, packet, outcome);
    if (type == AUTH_MORE_DATA)
        return read_more_auth_data(health, packet.rest, outcome);
    if (type != OK_PACKET)
        return check_finish(outcome, false, NOT_MYSQL);
    outcome->progress->step = AWAIT_COLUMNS;
    if (health->role == ROLE_ANY)
        return check_finish(outcome, true, "signed in");
    send_command(outcome->progress, COM_QUERY, ROLE_QUERY);
    return false;
}

static bool read_row(const struct health_config *health, struct wire packet,
                     struct check_outcome *outcome)
{
    bool is_read_only = false;
    for (int column = 0; column < 2; column++) {
        /* In newer MariaDB, read_only is a word and no longer a number. */
        struct slice value = wire_take(&packet, wire_take_byte(&packet));
        is_read_only |= !slice_is(value, "0") && !slice_is(value, "OFF");
    }
    if (packet.is_short)
        return check_finish(outcome, false, NOT_MYSQL);
    return check_finish_for_role(outcome, health->role, is_read_only,
                                 is_read_only ? "it is a replica (read_only is on)"
                                              : "it is a primary (read_only is off)");
}

static bool read_error(const struct health_config *health, struct wire packet,
                       struct check_outcome *outcome)
{
    wire_take_byte(&packet);
    unsigned code = wire_take_little_endian(&packet, 2);
    if (slice_starts_with(packet.rest, "#"))
        wire_take(&packet, strlen("#HY000")); /* the SQLSTATE */
    bool is_denied = code == ER_ACCESS_DENIED || code == ER_ACCESS_DENIED_NO_PASSWORD;
    if (is_denied && !health->login.user)
        return check_finish(outcome, true, "it accepts connections");
    char before[sizeof "error 65535: "];
    snprintf(before, sizeof before, "error %hu: ", (unsigned short)code);
    return check_finish_quoting(outcome, false, before, packet.rest,
                                is_denied ? "; check health.user and health.password" : "");
}

static bool read_packet(const struct health_config *health, struct slice payload,
                        struct check_outcome *outcome)
{
    struct check_progress *progress = outcome->progress;
    struct wire packet = {.rest = payload};
    uint8_t type = payload.data[0];
    if (type == ERR_PACKET)
        return read_error(health, packet, outcome);
    if (progress->step == AWAIT_GREETING)
        return read_greeting(health, packet, outcome);
    if (progress->step == AWAIT_LOGIN)
        return read_login_reply(health, packet, outcome);
    if (progress->step == AWAIT_ROW)
        return read_row(health, packet, outcome);
    if (type == EOF_PACKET)
        progress->step = AWAIT_ROW;
    return false;
}

static bool read_packets(const struct health_config *health, struct slice response,
                         struct check_outcome *outcome)
{
    struct check_progress *progress = outcome->progress;
    while (!progress->wants_tls) {
        struct wire input = {.rest = slice_from(response, progress->consumed)};
        size_t size = wire_take_little_endian(&input, 3);
        uint8_t sequence = wire_take_byte(&input);
        if (!input.is_short && (size == 0 || size > MAX_PAYLOAD_SIZE || sequence > MAX_SEQUENCE ||
                                progress->mysql.sequence > MAX_SEQUENCE))
            return check_finish(outcome, false, NOT_MYSQL);
        struct slice payload = wire_take(&input, size);
        if (input.is_short)
            return false;
        progress->consumed += HEADER_SIZE + size;
        /* A server that is shutting down numbers its error as it pleases. */
        if (sequence != progress->mysql.sequence++ && (uint8_t)payload.data[0] != ERR_PACKET)
            return check_finish(outcome, false, NOT_MYSQL);
        if (read_packet(health, payload, outcome))
            return true;
    }
    return false;
}

static bool evaluate(const struct health_config *health, struct slice response, bool is_final,
                     struct check_outcome *outcome)
{
    struct check_progress *progress = outcome->progress;
    if (progress->step == AWAIT_TLS && !progress->wants_tls)
        send_login(health, progress);
    if (!read_packets(health, response, outcome))
        return is_final && check_finish(outcome, false, NO_WHOLE_ANSWER);
    if (progress->step > AWAIT_LOGIN)
        send_command(progress, COM_QUIT, "");
    return true;
}

static void wait_for_greeting(const struct health_config *health UNUSED,
                              const struct backend_config *backend UNUSED, struct text *out UNUSED)
{
}

const struct check_kind mysql_check = {
    .write_request = wait_for_greeting, .evaluate = evaluate, .needs_clean_end = true};
