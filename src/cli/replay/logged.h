/* Parses one line of an access log: evenkeel's JSON, or the common or combined format as evenkeel,
 * nginx and Apache write it. A prefix from syslog, journalctl or a container is skipped. Any thread
 * may call this. */
#pragma once

#include "base/address.h"
#include "base/arena.h"
#include "base/clock.h"

/* The names are the keys of the JSON log. */
/* clang-format off */
#define LOGGED_TEXTS(TEXT) \
    TEXT(listener) TEXT(route) TEXT(method) TEXT(host) TEXT(target) TEXT(reason) TEXT(referer) \
    TEXT(user_agent) TEXT(application) TEXT(user) TEXT(forwarded_for)
/* clang-format on */

#define LOGGED_SLICE(name) struct slice name;
#define LOGGED_ONE(name) +1

enum {
    LOGGED_TEXT_COUNT = LOGGED_TEXTS(LOGGED_ONE)
};

struct log_position {
    const char *file; /* NULL if only one log is read */
    uint64_t line;
};

/* A request, or a connection if it has no method. A text that the line lacks is empty. */
struct logged {
    struct log_position position; /* for the caller to set */
    nanos time;                   /* since 1970; 0 if the line has none */
    struct ip client;             /* all zeros for a Unix socket */
    uint64_t bytes_in;            /* the head included; 0 if the line does not say */
    unsigned status;
    unsigned port;         /* that the client connected to; 0 if the line does not say */
    bool is_own;           /* evenkeel wrote it, so an empty route or application means none */
    bool has_whole_second; /* the time has no fraction */
    bool has_client;       /* false if the line has a host name in place of an address */
    bool has_host;         /* an empty host then means that the request had none */
    bool has_virtual_host; /* the host is the server's own name, and not the Host field */
    bool has_agent;        /* the format has the Referer and the User-Agent */
    union {
        struct {
            LOGGED_TEXTS(LOGGED_SLICE)
        };
        struct slice texts[LOGGED_TEXT_COUNT];
    };
};

enum line_kind {
    LINE_LOGGED,
    LINE_NO_REQUEST, /* the client sent nothing, or nothing that is HTTP */
    LINE_OTHER,      /* a blank line, or a message of a server's own log */

    /* The rest are unreadable. */
    LINE_UNKNOWN_FORMAT,
    LINE_CUT_SHORT,
    LINE_BAD_TIME,
    LINE_BROKEN_JSON,
    LINE_FOREIGN_JSON,
    LINE_HAS_NUL,
    LINE_TOO_LONG,
    LINE_KIND_COUNT,
};

/* The texts point into the line or the arena. If memory runs out, the arena is marked as failed. */
enum line_kind logged_parse(struct slice line, struct arena *arena, struct logged *logged);

/* For a kind that is unreadable, the cause, as a sentence that calls the line "it". */
const char *line_fault(enum line_kind kind);

/* The rest is for the parsers of the formats. */

/* `time_end` is the `] "` that stands between the time and the request. */
enum line_kind logged_parse_combined(struct slice line, const char *time_end, struct arena *arena,
                                     struct logged *logged);

/* `format` is strptime's, up to the seconds. A fraction and a time zone may follow those. */
bool logged_read_time(struct logged *logged, struct slice text, const char *format);

void logged_read_client(struct logged *logged, struct slice text);
