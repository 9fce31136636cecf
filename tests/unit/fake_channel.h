/* A channel with no socket. The test plays the peer: it supplies what the channel reads, and looks
 * at what was written. */
#pragma once

#include <stdio.h>

#include "http/channel.h"
#include "messages.h"

struct fake_channel {
    struct channel channel;
    struct channel_state state;
    nanos took_bytes_at; /* when the peer last read something; 0 if that is not known */
    const nanos *now;

    struct piece pieces[8];
    size_t pieces_sent;
    size_t pieces_read;
    enum channel_status after_pieces; /* what a read gives once no piece is left */
    size_t spliceable;                /* body bytes that a splice can take */

    char written[512];   /* such as "[200]hello[end]"; cut short if there is more */
    struct text fields;  /* of the last head that was written, as describe_fields gives them */
    size_t body_written; /* in bytes, without those that were spliced */
    size_t spliced_in;
    bool has_yielded;
};

PRINTF_LIKE(2) static inline void note_written(struct fake_channel *fake, const char *format, ...)
{
    size_t used = strlen(fake->written);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fake->written + used, sizeof fake->written - used, format, arguments);
    va_end(arguments);
}

static inline enum channel_status fake_read(struct channel *channel, struct piece *piece)
{
    struct fake_channel *fake = (struct fake_channel *)channel;
    if (fake->pieces_read < fake->pieces_sent) {
        *piece = fake->pieces[fake->pieces_read++];
        return CHANNEL_PIECE;
    }
    *piece = (struct piece){0};
    if (fake->after_pieces == CHANNEL_MALFORMED)
        piece->fault.rule = "the peer sent nonsense";
    return fake->after_pieces;
}

static inline size_t fake_write(struct channel *channel, const struct piece *piece)
{
    struct fake_channel *fake = (struct fake_channel *)channel;
    const struct http_head *head = piece->head;
    if (head) {
        if (head->status != 0)
            note_written(fake, "[%u]", head->status);
        else
            note_written(fake, "[%.*s]", SLICE_ARGS(head->method));
        text_clear(&fake->fields);
        describe_fields(head, &fake->fields);
    }
    if (piece->data.length > 0)
        note_written(fake, "%.*s", SLICE_ARGS(piece->data));
    for (size_t i = 0; piece->trailers && i < piece->trailers->fields.count; i++) {
        const struct http_field *field = &piece->trailers->fields.items[i];
        note_written(fake, "[%.*s=%.*s]", SLICE_ARGS(field->name), SLICE_ARGS(field->value));
    }
    if (piece->is_last)
        note_written(fake, "[end]");
    fake->body_written += piece->data.length;
    return piece->data.length;
}

static inline size_t fake_splice(struct channel *from, struct channel *to, bool leaves_last)
{
    struct fake_channel *source = (struct fake_channel *)from;
    size_t size = source->spliceable - (leaves_last && source->spliceable > 0);
    source->spliceable -= size;
    ((struct fake_channel *)to)->spliced_in += size;
    return size;
}

static inline struct channel_state fake_state(const struct channel *channel)
{
    return ((const struct fake_channel *)channel)->state;
}

static inline nanos fake_time_stalled(const struct channel *channel)
{
    const struct fake_channel *fake = (const struct fake_channel *)channel;
    return fake->took_bytes_at != 0 ? *fake->now - fake->took_bytes_at : FOREVER;
}

static inline void fake_yield(struct channel *channel)
{
    ((struct fake_channel *)channel)->has_yielded = true;
}

static inline void fake_channel_init(struct fake_channel *fake, const nanos *now)
{
    static const struct channel_kind kind = {fake_read,  fake_write,        fake_splice,
                                             fake_state, fake_time_stalled, fake_yield};
    *fake =
        (struct fake_channel){.channel.kind = &kind, .now = now, .after_pieces = CHANNEL_BLOCKED};
}

static inline void fake_channel_finish(struct fake_channel *fake)
{
    text_free(&fake->fields);
}

static inline bool wrote_field(const struct fake_channel *fake, const char *name_and_value)
{
    return strstr(text_string(&fake->fields), name_and_value) != NULL;
}

/* Tells the channel's owner that something may have changed. */
static inline void wake_owner(struct fake_channel *fake)
{
    fake->channel.on_ready(fake->channel.owner);
}

static inline void peer_sends(struct fake_channel *fake, struct piece piece)
{
    HOLDS(fake->pieces_sent < LENGTH_OF(fake->pieces));
    piece.wire_size = piece.data.length;
    fake->pieces[fake->pieces_sent++] = piece;
    wake_owner(fake);
}

static inline void peer_fails(struct fake_channel *fake, enum channel_status status)
{
    fake->after_pieces = status;
    wake_owner(fake);
}

/* Parses a head that is given without its final empty line. Only the last few stay valid. */
static inline struct http_head *head_of(const char *lines)
{
    static struct {
        char text[256];
        struct http_parsed parsed;
    } heads[8];
    static size_t count;
    size_t index = count++ % LENGTH_OF(heads);
    snprintf(heads[index].text, sizeof heads[index].text, "%s\r\n\r\n", lines);
    return parse_head(heads[index].text, &heads[index].parsed);
}

static inline struct piece response_head(unsigned status)
{
    char lines[64];
    snprintf(lines, sizeof lines, "HTTP/1.1 %u X%s", status,
             status >= 200 ? "\r\nTransfer-Encoding: chunked" : "");
    return (struct piece){.head = head_of(lines)};
}

static inline struct piece whole_response(unsigned status, const char *body)
{
    return (struct piece){response_head(status).head, slice_of(body), .is_last = true};
}

static inline struct piece body_piece(const char *data)
{
    return (struct piece){.data = slice_of(data)};
}

static inline struct piece last_piece(const char *data)
{
    return (struct piece){.data = slice_of(data), .is_last = true};
}

#define GET "GET / HTTP/1.1\r\nHost: a"
#define POST "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked"
#define PUT "PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked"
#define GRPC_CALL POST "\r\nContent-Type: application/grpc"
