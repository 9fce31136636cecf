/* The values of a request that a file can name, such as ${client.ip}. Any thread may parse a name.
 * Only the thread that serves a request may read its values. */
#pragma once

#include "route/request.h"

enum value_kind {
    VALUE_NONE,
    VALUE_CLIENT_IP,
    VALUE_CLIENT_PORT,
    VALUE_SCHEME,
    VALUE_HOST,
    VALUE_PORT,
    VALUE_METHOD,
    VALUE_PATH,
    VALUE_QUERY,
    VALUE_URI,
    VALUE_URL,
    VALUE_ID,
    VALUE_HEADER,
    VALUE_COOKIE,
    VALUE_PARAMETER,
    VALUE_GROUP,
    VALUE_SNI,
    VALUE_TLS_VERSION,
    VALUE_CLIENT_SUBJECT,
    VALUE_CLIENT_CERTIFICATE,
    VALUE_USER,
    VALUE_CLAIM,
    VALUE_ROUTE_NAME,
    VALUE_BACKEND_NAME,
    VALUE_STATUS,
    VALUE_RESPONSE_HEADER,
    VALUE_LOG_FIELD, /* only the access log reads these */
    VALUE_KIND_COUNT,
};

/* Sets of kinds. */
#define VALUE_SET(kind) (1U << (kind))
#define TLS_VALUES (VALUE_SET(VALUE_CLIENT_CERTIFICATE + 1) - VALUE_SET(VALUE_SNI))
#define AUTH_VALUES (VALUE_SET(VALUE_USER) | VALUE_SET(VALUE_CLAIM))
#define RESPONSE_VALUES (VALUE_SET(VALUE_RESPONSE_HEADER + 1) - VALUE_SET(VALUE_BACKEND_NAME))
#define CONNECTION_VALUES \
    (VALUE_SET(VALUE_CLIENT_IP) | VALUE_SET(VALUE_CLIENT_PORT) | VALUE_SET(VALUE_SNI))

struct value {
    enum value_kind kind;
    struct slice name; /* of the header, cookie, parameter, group, claim or field; it ends in NUL */
};

/* What values are read from. Only `request` is required. */
struct value_source {
    struct request *request;
    const struct http_head *response;
    struct slice backend;
};

/* How a kind is written, such as "client.ip" or "request.header.NAME". */
const char *value_spelling(enum value_kind kind);

/* Adds what stands between the braces of this value. */
void value_spell(const struct value *value, struct text *out);

/* Reads what stands between the braces. The kind is VALUE_NONE if there is no such value. The name
 * points into `written`, and is not checked. */
struct value value_parse(const char *written);

/* Returns the value with no escaping, or an empty slice if it is absent. The result may be in the
 * request's arena. */
struct slice value_read(const struct value *value, const struct value_source *source);
