/* One request over HTTP/2 on a connection of its own, as bytes, for the checks. */
#pragma once

#include "base/text.h"
#include "http/head.h"

struct h2_check_response {
    unsigned status;    /* 0 until a final head has come */
    struct text fields; /* of the head and the trailers, as the lines of an HTTP/1 head */
    size_t head_length; /* how much of `fields` is the head's, once `has_head` */
    struct text body;
    bool has_head;
    bool is_complete;
    bool is_broken;
};

/* Adds all that a client sends, from its preface on. */
void h2_check_write_request(const struct http_head *head, bool has_tls, struct slice body,
                            struct text *out);

/* Reads all that the server has sent so far. */
struct h2_check_response h2_check_read_response(struct slice bytes);
void h2_check_response_free(struct h2_check_response *response);
