/* Parses and formats headers of the PROXY protocol, versions 1 and 2, which give a connection's
 * real client. It does no I/O, and any thread may call it. */
#pragma once

#include "base/address.h"

#define PROXY_MAX_HEADER 16384

enum proxy_version {
    PROXY_OFF,
    PROXY_V1,
    PROXY_V2,
};

enum proxy_parse_status {
    PROXY_COMPLETE,
    PROXY_INCOMPLETE,
    PROXY_MALFORMED,
};

struct proxy_header {
    char bytes[108];
    size_t length;
};

/* On PROXY_COMPLETE, `input` has moved past the header. A header that names no IP addresses (LOCAL,
 * UNKNOWN) leaves `peers` alone. */
enum proxy_parse_status proxy_header_parse(struct slice *input, struct peers *peers);

/* If `peers` has no client address, as for a health check, the header is LOCAL or UNKNOWN. */
struct proxy_header proxy_header_format(enum proxy_version version, const struct peers *peers);
