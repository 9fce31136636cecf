/* Finds the server name (SNI) in the first bytes of a TLS connection, however they are split into
 * records. The parser does no I/O and keeps no state: call again with more bytes after
 * HELLO_INCOMPLETE. Any thread may call these. */
#pragma once

#include "base/slice.h"

#define HELLO_MAX_LENGTH 32768

enum hello_status {
    HELLO_COMPLETE, /* the name is known, or known to be missing */
    HELLO_INCOMPLETE,
    HELLO_NOT_TLS,
};

/* In lower case and without a final dot; empty if there is none. */
struct server_name {
    char string[256];
};

enum hello_status client_hello_parse(struct slice input, struct server_name *name);

/* Normalises a name. The result is empty if `written` is not a host name. */
struct server_name server_name_of(struct slice written);
