/* Parses the response to a FastCGI request: first its records, and then the CGI response (RFC 3875,
 * 6) that they carry. It does no I/O. One thread at a time may use a parser. */
#pragma once

#include "fastcgi/record.h"
#include "http/channel.h"

#define FASTCGI_END_SIZE 8

/* Zero it, and set the first three fields. */
struct fastcgi_response {
    uint16_t id;
    bool is_for_head_request;
    void (*on_stderr)(struct fastcgi_response *response, struct slice text); /* may be NULL */

    /* The record that is being read: its header, and then the content of an END_REQUEST. */
    uint8_t record[FASTCGI_HEADER_SIZE + FASTCGI_END_SIZE];
    size_t record_length;
    size_t content_left;
    size_t padding_left;

    const char *broken_rule; /* NULL while the records are valid */
    bool has_output;
    bool has_ended;  /* END_REQUEST has been read */
    bool has_excess; /* bytes came after it */
    bool has_head;
    bool is_complete;   /* the last piece has been given */
    uint64_t body_left; /* UINT64_MAX if the length is not known */
};

/* `input` holds the bytes that the previous call left in it, and then `added` new ones. They must
 * be writable. If the head is not yet whole, the call leaves what it has of it at the start of the
 * same memory; otherwise it leaves `input` empty. The piece points into that memory and `parsed`.
 */
enum channel_status fastcgi_response_parse(struct fastcgi_response *response, struct slice *input,
                                           size_t added, struct http_parsed *parsed,
                                           struct piece *piece);

/* Whether the outcome is known, so that the next call needs no more bytes. */
static inline bool fastcgi_response_is_over(const struct fastcgi_response *response)
{
    return response->has_ended || response->broken_rule;
}

/* Whether the backend has ended the request, and the connection is at the start of a record. */
static inline bool fastcgi_response_ended_cleanly(const struct fastcgi_response *response)
{
    return response->has_ended && !response->has_excess && response->padding_left == 0;
}
