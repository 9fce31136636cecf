/* One request over HTTP/2 on a connection of its own, as bytes, for the checks. */
#pragma once

#include "base/text.h"
#include "http/head.h"

struct http2_answer {
    unsigned status;    /* 0 until a final head has come */
    struct text fields; /* of the head and the trailers, as the lines of an HTTP/1 head */
    size_t head_length; /* how much of `fields` is the head's, once `has_head` */
    struct text body;
    bool has_head;
    bool is_whole;
    bool is_broken;
};

/* Adds all that a client sends, from its preface on. */
void http2_write_request(const struct http_head *head, bool has_tls, struct slice body,
                         struct text *out);

/* Reads all that the server has sent so far. */
struct http2_answer http2_read_answer(struct slice bytes);
void http2_answer_free(struct http2_answer *answer);
