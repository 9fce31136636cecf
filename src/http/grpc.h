/* Recognises gRPC requests, and reads their deadlines and statuses. The proxy does not parse gRPC
 * messages. Any thread may call these. */
#pragma once

#include "base/clock.h"
#include "base/text.h"
#include "http/head.h"

enum grpc_status {
    GRPC_NO_STATUS = -1,
    GRPC_OK = 0,
    GRPC_UNKNOWN = 2,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_DATA_LOSS = 15,
    GRPC_UNAUTHENTICATED = 16,
};

/* Whether a request or a response has gRPC's Content-Type. gRPC-Web does not count. */
bool grpc_has_content_type(const struct http_head *head);

/* Reads grpc-status from a head or trailers, which may be NULL. An undefined code is
 * GRPC_UNKNOWN. */
enum grpc_status grpc_status_in(const struct http_head *head);

/* Appends a grpc-message value, percent-encoding a space or tab at either end. HTTP/2 allows
 * neither there, and encoding them lets the client get the whole message. */
void grpc_escape_message(struct slice message, struct text *out);

/* Whether a field's name marks it as binary metadata, and whether a value is valid base64. */
bool grpc_is_binary_field(struct slice name);
bool grpc_is_base64(struct slice value);

/* Parses grpc-timeout. Returns FOREVER if the value is malformed or longer than a year. */
nanos grpc_timeout_parse(struct slice value);

struct grpc_timeout {
    char string[24];
};

/* Formats a value for grpc-timeout, rounding up. */
struct grpc_timeout grpc_timeout_format(nanos timeout);
