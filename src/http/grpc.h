/* The little of gRPC that a proxy must know: which requests are calls, their deadlines and their
 * statuses. Messages pass through unread. */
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

/* By its Content-Type, for a request or a response. gRPC-Web is not. */
bool grpc_has_content_type(const struct http_head *head);

/* Of a head or of trailers, which may be NULL. One that is not defined counts as unknown. */
enum grpc_status grpc_status_in(const struct http_head *head);

/* Adds a grpc-message with a space or tab at either end percent-encoded. HTTP/2 allows none
 * there, and this way the client still gets the whole message. */
void grpc_escape_message(struct slice message, struct text *out);

/* Whether a field's name marks it as binary metadata, and whether a value is one in base64. */
bool grpc_is_binary_field(struct slice name);
bool grpc_is_base64(struct slice value);

/* The value of grpc-timeout; FOREVER if it is malformed or longer than a year. */
nanos grpc_timeout_parse(struct slice value);

struct grpc_timeout {
    char string[24];
};

/* Rounded up. */
struct grpc_timeout grpc_timeout_format(nanos timeout);
