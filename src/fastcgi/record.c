#include "fastcgi/record.h"

#define ROLE_RESPONDER 1
#define MAX_SHORT_LENGTH 127

static void put_16_bits(char *out, size_t number)
{
    out[0] = (char)(number >> 8);
    out[1] = (char)number;
}

static void write_record(struct fastcgi_writer *writer, enum fastcgi_type type,
                         struct slice content)
{
    char header[FASTCGI_HEADER_SIZE] = {FASTCGI_VERSION, (char)type};
    put_16_bits(header + 2, writer->id);
    put_16_bits(header + 4, content.length);
    text_add(&writer->out, (struct slice){header, sizeof header});
    text_add(&writer->out, content);
}

static void open_params(struct fastcgi_writer *writer)
{
    writer->params_at = writer->out.length;
    write_record(writer, FASTCGI_PARAMS, slice_of(""));
}

static size_t params_length(const struct fastcgi_writer *writer)
{
    return writer->out.length - writer->params_at - FASTCGI_HEADER_SIZE;
}

static void close_params(struct fastcgi_writer *writer)
{
    if (!writer->out.failed)
        put_16_bits(writer->out.data + writer->params_at + 4, params_length(writer));
}

/* Each request on a connection has an ID of its own. A PHP script can go on writing after it has
 * ended its request, and those records must not be taken for the next response. */
void fastcgi_write_begin(struct fastcgi_writer *writer, bool keeps_conn)
{
    text_clear(&writer->out);
    writer->id = writer->id % UINT16_MAX + 1;
    writer->is_too_large = false;
    const char body[8] = {0, ROLE_RESPONDER, (char)keeps_conn};
    write_record(writer, FASTCGI_BEGIN_REQUEST, (struct slice){body, sizeof body});
    open_params(writer);
}

static size_t size_with_length(size_t length)
{
    return length + (length > MAX_SHORT_LENGTH ? 4 : 1);
}

static char *put_length(char *out, size_t length)
{
    if (length <= MAX_SHORT_LENGTH) {
        *out = (char)length;
        return out + 1;
    }
    put_16_bits(out, 0x8000);
    put_16_bits(out + 2, length);
    return out + 4;
}

/* FastCGI lets a variable span two records, but PHP does not. */
char *fastcgi_reserve_param(struct fastcgi_writer *writer, size_t name_length, size_t value_length)
{
    struct text *out = &writer->out;
    size_t size = size_with_length(name_length) + size_with_length(value_length);
    writer->is_too_large |= size > FASTCGI_MAX_CONTENT;
    if (writer->is_too_large || out->failed)
        return NULL;
    if (params_length(writer) + size > FASTCGI_MAX_CONTENT) {
        close_params(writer);
        open_params(writer);
    }
    if (out->capacity - out->length <= size && !text_reserve(out, size))
        return NULL;
    char *start = out->data + out->length;
    out->length += size;
    return put_length(put_length(start, name_length), value_length);
}

void fastcgi_write_param(struct fastcgi_writer *writer, struct slice name, struct slice value)
{
    char *out = fastcgi_reserve_param(writer, name.length, value.length);
    if (out)
        memcpy(mempcpy(out, name.data, name.length), value.length ? value.data : "", value.length);
}

void fastcgi_end_params(struct fastcgi_writer *writer)
{
    close_params(writer);
    write_record(writer, FASTCGI_PARAMS, slice_of(""));
}

void fastcgi_write_stdin(struct fastcgi_writer *writer, struct slice data, bool is_last)
{
    while (data.length > 0) {
        struct slice part = {data.data, MIN(data.length, FASTCGI_MAX_CONTENT)};
        write_record(writer, FASTCGI_STDIN, part);
        data = slice_from(data, part.length);
    }
    if (is_last)
        write_record(writer, FASTCGI_STDIN, slice_of(""));
}
