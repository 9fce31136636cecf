/* Reads and writes the wire format of protocol buffers. Any thread may call these. */
#pragma once

#include "base/text.h"

enum protobuf_type {
    PROTOBUF_VARINT = 0,
    PROTOBUF_64_BITS = 1,
    PROTOBUF_SIZED = 2,
    PROTOBUF_32_BITS = 5,
};

struct protobuf_field {
    uint64_t number;
    enum protobuf_type type;
    union {
        uint64_t integer; /* of a varint, or of 64 bits */
        double real;      /* of 64 bits */
    };
    struct slice bytes; /* of a sized field */
};

/* Consumes one field. Returns false at the end, and if the field is malformed. */
bool protobuf_read(struct slice *rest, struct protobuf_field *field);

void protobuf_put_varint(struct text *out, unsigned number, uint64_t value);
void protobuf_put_64_bits(struct text *out, unsigned number, uint64_t value);
void protobuf_put_double(struct text *out, unsigned number, double value);
void protobuf_put_bytes(struct text *out, unsigned number, struct slice bytes);

/* All that is added between these two is the value of one sized field, such as a message. Pass the
 * first one's result to the second. */
size_t protobuf_open(struct text *out, unsigned number);
void protobuf_close(struct text *out, size_t start);
