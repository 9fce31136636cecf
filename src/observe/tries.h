/* What happened on each try of one request or connection, for its record. One thread at a time may
 * use a list. */
#pragma once

#include "base/arena.h"
#include "base/clock.h"
#include "observe/end_reason.h"

/* Past this many, a new try takes the place of the last one in the list. */
#define MAX_RECORDED_TRIES 32

/* How far a try came. This is its result, unless it failed. */
enum try_progress {
    TRY_CANCELLED,
    TRY_PICKED,    /* only a backend's name was wanted */
    TRY_CONNECTED, /* for TCP */
    TRY_ANSWERED,
};

struct try_record {
    struct slice pool;
    struct slice backend;
    struct slice error; /* what went wrong, in words; empty if the result says it all */
    enum try_progress progress;
    enum end_reason failure; /* NOT_ENDED unless the try failed */
    uint16_t status;         /* of the backend's final response; 0 if there was none */
    bool is_hedge;
    struct slice address;
    uint64_t span_id; /* 0 unless the backend was told of one */

    /* Each of these times is 0 if the try did not get that far. */
    nanos started_at;   /* the backend was picked */
    nanos connected_at; /* the request began to be sent */
    nanos uploaded_at;  /* the last of a body that did not go with the head was sent */
    nanos answered_at;
    nanos ended_at;
};

/* In the order in which the tries started. */
typedef ARRAY_OF(struct try_record) try_list;

/* Adds a copy of the try, with its texts. A list must always be given the same arena. */
void try_list_add(try_list *tries, const struct try_record *try, struct arena *arena);
void try_list_add_all(try_list *tries, try_list more, struct arena *arena);

static inline const char *try_result(const struct try_record *try)
{
    static const char *const names[] = {"cancelled", "picked", "connected", "answered"};
    return try->failure != NOT_ENDED ? end_reason_name(try->failure) : names[try->progress];
}

/* Where the time before a response went. Time in which two tries overlap counts once. */
struct try_times {
    nanos connect;
    nanos upload;
    nanos first_byte;
};

/* Counts nothing that came after `until`. */
struct try_times try_list_times(try_list tries, nanos until);
