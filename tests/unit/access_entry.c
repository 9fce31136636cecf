#include <jansson.h>

#include "base/random.h"
#include "observe/log_entry.h"
#include "unit.h"

static struct text line_for(enum log_format format, const struct log_entry *entry)
{
    struct text line = {0};
    log_entry_format(&(struct log_formatter){.format = format, .wall_clock_offset = DAY}, entry,
                     &line);
    return line;
}

static const struct {
    enum log_format format;
    const char *line;
} lines[] = {
    {FORMAT_JSON,
     "{\"time\":\"1970-01-02T00:00:01.005Z\",\"client\":\"::1\",\"listener\":\"a b\","
     "\"method\":\"GET\",\"target\":\"/é\\\"\",\"protocol\":\"HTTP/1.1\","
     "\"user_agent\":\"x \\\\\\n\",\"status\":502,\"tries\":2,\"bytes_in\":0,\"bytes_out\":0,"
     "\"connect_ms\":1.005,\"total_ms\":20.001,\"timing\":{\"upload_ms\":0.000,\"queue_ms\":20.001,"
     "\"connect_ms\":0.000,\"first_byte_ms\":0.000,\"transfer_ms\":0.000}}\n"},
    {FORMAT_COMBINED,
     "::1 - - [02/Jan/1970:00:00:01 +0000] \"GET /\\xc3\\xa9\\x22 HTTP/1.1\" 502 7 \"-\" "
     "\"x \\x5c\\x0a\" listener=a\\x20b route=- pool=- backend=- tries=2 connect_ms=1 "
     "response_ms=- "
     "total_ms=20 ended_by=- reason=- request_id=-\n"},
};

TEST_EACH(an_entry_is_written_with_its_texts_escaped, lines)
{
    struct log_entry entry = {
        .numbers = {.client.bits = IN6ADDR_LOOPBACK_INIT,
                    .status = 502,
                    .tries = 2,
                    .started_at = 1005 * MILLISECOND,
                    .until_connected = 1005 * MICROSECOND,
                    .until_response = NOT_REACHED,
                    .until_end = 20001 * MICROSECOND,
                    .body_bytes_out = 7},
        .listener = SLICE("a b"),
        .method = SLICE("GET"),
        .target = SLICE("/é\""),
        .protocol = SLICE("HTTP/1.1"),
        .user_agent = SLICE("x \\\n"),
    };
    struct text line = line_for(lines[_i].format, &entry);
    ck_assert_str_eq(line.data, lines[_i].line);
    text_free(&line);
}

static size_t count_of(const struct text *text, char c)
{
    size_t count = 0;
    for (size_t i = 0; i < text->length; i++)
        count += text->data[i] == c;
    return count;
}

TEST_EACH(no_bytes_in_an_entry_can_forge_a_line_or_a_field, lines)
{
    struct random random = {1};
    for (int round = 0; round < 1000; round++) {
        char bytes[ENTRY_TEXT_COUNT][8];
        struct log_entry entry = {0};
        for (size_t i = 0; i < ENTRY_TEXT_COUNT; i++) {
            memcpy(bytes[i], &(uint64_t){random_next(&random)}, sizeof bytes[i]);
            entry.texts[i] = (struct slice){bytes[i], sizeof bytes[i]};
        }
        struct text line = line_for(lines[_i].format, &entry);
        HOLDS(count_of(&line, '\n') == 1 && count_of(&line, '\r') + count_of(&line, '\0') == 0);
        json_t *json = json_loadb(line.data, line.length, JSON_ALLOW_NUL, NULL);
        if (lines[_i].format == FORMAT_JSON)
            HOLDS(json_is_string(json_object_get(json, "user_agent")));
        else
            HOLDS(count_of(&line, '"') == 8); /* request, referer, user agent and detail */
        json_decref(json);
        text_free(&line);
    }
}
