#include "http/h1/write.h"

static void write_field(struct slice name, struct slice value, struct text *out)
{
    if (!text_reserve(out, name.length + value.length + strlen(": \r\n")))
        return;
    char *end = mempcpy(out->data + out->length, name.data, name.length);
    end = mempcpy(mempcpy(end, ": ", 2), value.data, value.length);
    out->length = stpcpy(end, "\r\n") - out->data;
}

static void write_first_line(const struct http_head *head, struct text *out)
{
    if (head->status == 0) {
        text_add(out, head->method);
        text_add_string(out, " ");
        text_add(out, head->target);
        text_add_string(out, " HTTP/1.1\r\n");
    } else {
        text_add_string(out, "HTTP/1.1 ");
        text_add_number(out, head->status, 10, 0);
        text_add_string(out, " ");
        text_add(out, head->reason);
        text_add_string(out, "\r\n");
    }
}

static void write_length(struct slice name, uint64_t length, struct text *out)
{
    text_add(out, name);
    text_add_string(out, ": ");
    text_add_number(out, length, 10, 0);
    text_add_string(out, "\r\n");
}

static void write_fields(const struct http_head *head, enum http_framing framing, struct text *out)
{
    /* The answer to HEAD, and a 304, may give the length of a body that they do not have. */
    bool may_say_length = framing == BODY_SIZED ||
                          (framing == BODY_NONE && head->status >= 200 && head->status != 204);
    ARRAY_EACH (field, head->fields) {
        if (field->kind != FIELD_CONTENT_LENGTH) {
            write_field(field->name, field->value, out);
        } else if (may_say_length) {
            write_length(field->name, head->content_length, out);
            may_say_length = false;
        }
    }
    if (may_say_length && head->framing == BODY_SIZED)
        write_length(slice_of("Content-Length"), head->content_length, out);
    if (framing == BODY_CHUNKED)
        text_add_string(out, "Transfer-Encoding: chunked\r\n");
}

void http_write_head(const struct http_head *head, enum http_framing framing,
                     const char *connection, struct text *out)
{
    write_first_line(head, out);
    write_fields(head, framing, out);
    if (head->upgrade.length > 0) {
        write_field(slice_of("Upgrade"), head->upgrade, out);
        text_add_string(out, "Connection: Upgrade\r\n");
    } else if (head->accepts_trailers && head->status == 0) {
        text_add_string(out, "TE: trailers\r\nConnection: TE\r\n");
    }
    if (connection)
        write_field(slice_of("Connection"), slice_of(connection), out);
    text_add_string(out, "\r\n");
}

void http_write_last_chunk(const struct http_head *trailers, struct text *out)
{
    text_add_string(out, "0\r\n");
    if (trailers) {
        ARRAY_EACH (field, trailers->fields)
            write_field(field->name, field->value, out);
    }
    text_add_string(out, "\r\n");
}
