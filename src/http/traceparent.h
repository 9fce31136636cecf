/* The traceparent field of W3C Trace Context. Any thread may call these. */
#pragma once

#include "http/head.h"

#define TRACEPARENT_LENGTH 55
#define TRACE_ID_OFFSET 3
#define TRACE_ID_LENGTH 32 /* in hex digits */

#define TRACE_SAMPLED 0x01
#define TRACE_RANDOM_ID 0x02

struct traceparent {
    uint64_t trace_id[2]; /* the high half first */
    uint64_t parent_id;
    uint8_t flags;
};

/* Reads any version, as far as version 00 goes. Flags that are not known are dropped. */
bool traceparent_parse(struct slice text, struct traceparent *out);

/* Writes version 00, with no NUL. */
void traceparent_format(const struct traceparent *value, char out[TRACEPARENT_LENGTH]);

/* Gives the head's traceparent another parent, if it has a valid one. */
void traceparent_set_parent(struct http_head *head, uint64_t parent_id, struct arena *arena);

/* Reads up to 16 hex digits, which must be in lower case. */
bool trace_hex_parse(struct slice text, uint64_t *number);
