#include "io/tls/client_hello.h"

#include <ctype.h>

#include "base/macros.h"

#define HANDSHAKE_RECORD 22
#define MAJOR_VERSION 3
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM 34
#define SERVER_NAME_EXTENSION 0
#define HOST_NAME 0

/* Reads the handshake across records. Once `status` is not HELLO_COMPLETE, every read returns 0. */
struct cursor {
    struct slice rest;
    size_t left_in_record;
    size_t position; /* within the handshake */
    enum hello_status status;
};

static void require(struct cursor *at, bool condition)
{
    if (!condition && at->status == HELLO_COMPLETE)
        at->status = HELLO_NOT_TLS;
}

static unsigned read_byte(struct cursor *at)
{
    if (at->status == HELLO_COMPLETE && at->rest.length == 0)
        at->status = HELLO_INCOMPLETE;
    if (at->status != HELLO_COMPLETE)
        return 0;
    at->rest = slice_from(at->rest, 1);
    return (unsigned char)at->rest.data[-1];
}

static void enter_record(struct cursor *at)
{
    require(at, read_byte(at) == HANDSHAKE_RECORD);
    require(at, read_byte(at) == MAJOR_VERSION);
    read_byte(at);
    at->left_in_record = read_byte(at) << 8;
    at->left_in_record |= read_byte(at);
    require(at, at->left_in_record > 0);
}

static size_t read_number(struct cursor *at, size_t bytes)
{
    size_t number = 0;
    for (; bytes > 0; bytes--, at->left_in_record--, at->position++) {
        if (at->left_in_record == 0)
            enter_record(at);
        number = number << 8 | read_byte(at);
    }
    return number;
}

static void skip(struct cursor *at, size_t bytes)
{
    while (bytes > 0 && at->status == HELLO_COMPLETE) {
        size_t run = MIN(bytes, MIN(at->left_in_record, at->rest.length));
        at->rest = slice_from(at->rest, run);
        at->left_in_record -= run;
        at->position += run;
        bytes -= run;
        if (bytes > 0) { /* reading one byte enters the next record */
            read_number(at, 1);
            bytes--;
        }
    }
}

struct server_name server_name_of(struct slice written)
{
    struct server_name name = {""};
    written.length -= written.length > 0 && written.data[written.length - 1] == '.';
    for (size_t i = 0; i < written.length; i++) {
        unsigned char c = written.data[i];
        if (written.length >= sizeof name.string ||
            !(isalnum(c) || c == '.' || c == '-' || c == '_'))
            return (struct server_name){""};
        name.string[i] = (char)tolower(c);
    }
    return name;
}

static struct server_name read_server_name(struct cursor *at, size_t extension_length)
{
    char written[sizeof(struct server_name)];
    read_number(at, 2);
    require(at, read_number(at, 1) == HOST_NAME);
    size_t length = read_number(at, 2);
    require(at, length < extension_length && length <= sizeof written);
    size_t taken = 0;
    for (; taken < length && at->status == HELLO_COMPLETE; taken++)
        written[taken] = (char)read_number(at, 1);
    return server_name_of((struct slice){written, at->status == HELLO_COMPLETE ? taken : 0});
}

enum hello_status client_hello_parse(struct slice input, struct server_name *name)
{
    struct cursor at = {.rest = {input.data, MIN(input.length, HELLO_MAX_LENGTH)}};
    *name = (struct server_name){""};
    require(&at, read_number(&at, 1) == CLIENT_HELLO);
    size_t end = read_number(&at, 3);
    end += at.position;
    skip(&at, VERSION_AND_RANDOM);
    skip(&at, read_number(&at, 1)); /* the session's id */
    skip(&at, read_number(&at, 2)); /* ciphers */
    skip(&at, read_number(&at, 1)); /* compression */
    if (at.position < end)
        read_number(&at, 2);
    while (at.position < end && at.status == HELLO_COMPLETE) {
        size_t type = read_number(&at, 2);
        size_t length = read_number(&at, 2);
        require(&at, at.position + length <= end);
        if (type == SERVER_NAME_EXTENSION) {
            *name = read_server_name(&at, length);
            break;
        }
        skip(&at, length);
    }
    return at.status == HELLO_INCOMPLETE && input.length >= HELLO_MAX_LENGTH ? HELLO_NOT_TLS
                                                                             : at.status;
}
