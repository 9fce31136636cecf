/* The settings of active health checks. */
#include "config/values/health.h"
#include "config/schema/schema.h"

/* clang-format off */

#define OWNER struct check_step
static const struct setting step_settings[] = {
    SETTING(send, .type = &bytes_type, .secret = true,
            .help = "Text to send"),
    SETTING(expect, .type = &bytes_type,
            .help = "Text that must then appear in the answer"),
    SETTING_AT(send_hex, send, .type = &hex_type,
            .help = "Bytes to send, in hexadecimal"),
    SETTING_AT(expect_hex, expect, .type = &hex_type,
            .help = "Bytes that must then appear, in hexadecimal"),
};
static SECTION(step, .noun = "step");
#undef OWNER

#define HEALTH_NAME(identifier, name) #name,
static const char *const health_types[] = {HEALTH_TYPES(HEALTH_NAME) NULL};

#define OWNER struct health_config
static const struct setting health_settings[] = {
    SETTING(type, .type = &choice_type, .choices = health_types, .default_text = "tcp",
            .help = "What a check does"),
    SETTING(port, COUNT(1, 65535),
            .help = "The port to check, if not the backend's own"),
    SETTING(path, .type = &url_path_type, .default_text = "/",
            .help = "What an HTTP check asks for"),
    SETTING(host, .type = &host_type,
            .help = "The Host header of an HTTP check"),
    SETTING(headers, .type = &headers_type, .secret = true,
            .help = "More headers for an HTTP check"),
    SETTING(status, LIST_OF(status_type), .default_text = "2xx",
            .help = "The statuses that pass an HTTP check"),
    SETTING(expect, .type = &bytes_type,
            .help = "Text that the body must contain to pass an HTTP check"),
    SETTING(steps, .shape = SHAPE_LIST, .section = &step_section,
            .help = "What an exchange sends and expects, in order"),
    SETTING(service, .type = &name_type,
            .help = "The service that a gRPC check asks after; by default, the whole server"),
    SETTING(protocol, CHOICE("http1", "http2", "fastcgi"),
            .help = "What an HTTP check speaks; by default, as the pool's traffic"),
    SETTING(tls, .section = &backend_tls_section,
            .help = "TLS for the checks; by default, as for the pool's traffic"),
    SETTING(interval, DURATION(MILLISECOND), .default_text = "2s",
            .help = "Time between two checks of a backend"),
    SETTING(timeout, DURATION(MILLISECOND), .default_text = "1s",
            .help = "Time that a whole check may take"),
    SETTING(rise, COUNT(1, 1000), .default_text = "2",
            .help = "Passes in a row that bring a backend up"),
    SETTING(fall, COUNT(1, 1000), .default_text = "3",
            .help = "Failures in a row that take a backend down"),
    SETTING(close_sessions, .type = &flag_type, .default_text = "false",
            .help = "Whether to cut a backend's connections when checks take it down"),
    SETTING(send_proxy_protocol, .type = &flag_type, .default_text = "true",
            .help = "Whether checks send a PROXY header when the pool does"),
    SETTING(load, .type = &load_type,
            .help = "Where a check's answer, or a response, gives the backend's load"),
    SETTING(role, CHOICE("any", "primary", "replica", "master"), .default_text = "any",
            .help = "The role that a database must have"),
    SETTING_AT(user, login.user, .type = &login_text_type,
            .help = "The user that a database's check signs in as"),
    SETTING_AT(password, login.password, .type = &login_text_type, .secret = true,
            .help = "The password of that user"),
    SETTING(database, .type = &login_text_type,
            .help = "The database that a MySQL or PostgreSQL check opens"),
    SETTING(sentinels, LIST_OF(address_type),
            .help = "The sentinels that are asked which backend is the master"),
    SETTING(master_name, .type = &name_type,
            .help = "The name under which the sentinels monitor the master"),
    SETTING(quorum, COUNT(1, MAX_SENTINELS),
            .help = "How many sentinels must name a backend; by default, a majority"),
    SETTING_AT(sentinel_user, sentinel_login.user, .type = &login_text_type,
            .help = "The user to sign in to the sentinels as"),
    SETTING_AT(sentinel_password, sentinel_login.password, .type = &login_text_type, .secret = true,
            .help = "The password for the sentinels"),
    SETTING(command, LIST_OF(text_type), .secret = true,
            .help = "The program that a command check runs, and its arguments"),
    SETTING(env, .type = &environment_type, .secret = true,
            .help = "More environment variables for that program"),
};
SECTION(health, .noun = "health check", .is_switch = true, .how_to_disable = "remove it");
#undef OWNER

/* clang-format on */
