/* Removes the framing from an HTTP/1 body, however its bytes are split, without copying. One thread
 * at a time may use a body. */
#pragma once

#include "http/head.h"

struct http_body {
    enum http_framing framing : 8;
    uint8_t chunk_state;
    bool is_response;
    bool is_ambiguous; /* a line ended in a bare LF, so the connection must not be used again */
    unsigned line_length;
    uint64_t remaining; /* of the body, or of the current chunk */
};

enum http_body_event {
    BODY_DATA,
    BODY_NEEDS_MORE, /* all of the input was used */
    BODY_END,
    BODY_TRAILERS, /* the last chunk is in; a trailer section comes next */
    BODY_MALFORMED,
};

struct http_body http_body_start(const struct http_head *head);

/* Moves `input` past what it used. With BODY_DATA, `data` is the next piece, within `input`. */
enum http_body_event http_body_next(struct http_body *body, struct slice *input,
                                    struct slice *data);

/* Returns what was wrong, after BODY_MALFORMED. */
struct http_fault http_body_fault(const struct http_body *body);
