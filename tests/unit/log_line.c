#include "observe/log_line.h"

#include <jansson.h>

#include "base/random.h"
#include "template_text.h"
#include "unit.h"

static const struct log_template *compile(const char *text, struct arena *arena)
{
    struct access_log_config config = {.template = template_of(text, PLACE_TEXT, arena)};
    struct text problem = {0};
    const struct log_template *template = log_template_compile(&config, arena, &problem);
    text_free(&problem);
    return template;
}

/* The line without its line feed, or "refused". */
static struct slice line_for(const char *text, const struct log_entry *entry, struct arena *arena)
{
    const struct log_template *template = compile(text, arena);
    if (!template)
        return slice_of("refused");
    struct log_line_writer writer = {0};
    struct slice line = ARENA_JOIN(arena, log_line_write(&writer, template, entry));
    log_line_writer_free(&writer);
    HOLDS(memchr(line.data, '\n', line.length) == line.data + line.length - 1);
    return (struct slice){line.data, line.length - 1};
}

static struct try_record two_tries[] = {
    {SLICE("app"), SLICE("a"), SLICE("no"), .failure = REJECTED_CONNECT_FAILED, .is_hedge = true,
     .started_at = SECOND, .ended_at = 2 * SECOND},
    {SLICE("app"), SLICE("b"), SLICE(""), TRY_ANSWERED, .status = 200, .started_at = 2 * SECOND,
     .connected_at = 2500 * MILLISECOND, .answered_at = 3 * SECOND, .ended_at = 4 * SECOND},
};

static struct log_entry entry_with(struct slice user_agent)
{
    return (struct log_entry){.numbers = {.client.bits = IN6ADDR_LOOPBACK_INIT,
                                          .started_at = SECOND,
                                          .until_connected = NOT_REACHED,
                                          .until_end = 3 * SECOND},
                              .tries = {two_tries, 2},
                              .user_agent = user_agent};
}

#define V "${log.user_agent}"

static const struct {
    const char *template;
    const char *value;
    const char *line;
} examples[] = {
    {V, "a b|c\"\\\n\xc3\xa9", "a b|c\\x22\\x5c\\x0a\\xc3\\xa9"},
    {"a " V, "b c|d", "a b\\x20c|d"},
    {"a \"" V "\"", "b c\"", "a \"b c\\x22\""},
    {"a '" V "'", "b c'", "a 'b c\\x27'"},
    {"a [" V "]", "b [c]", "a [b \\x5bc\\x5d]"},
    {"[a=" V " b=1]", "b ]", "[a=b\\x20\\x5d b=1]"},
    {"[a] " V, "b[]", "[a] b[]"},
    {"a|" V, "b c|d", "a|b c\\x7cd"},
    {"a\t" V, "b c\td", "a\tb c\\x09d"},
    {V "#" V, "a#b", "a\\x23b#a\\x23b"},
    {"https://" V, "a/b:c", "https://a/b:c"},
    {"${client.ip}:${client.port:-0} <" V ">\n", "", "::1:0 <>"},
    {"${log.attempts.status} \"${log.attempts.status}\"", "", "-,200 \"-, 200\""},
    {"${log.attempts.response_seconds}\t${log.total_seconds}", "", "-, 1.000\t3.000"},
    {"{\"a\": \"" V "\", \"b\": " V "}", "\"\xff",
     "{\"a\": \"\\\"\\ufffd\", \"b\": \"\\\"\\ufffd\"}"},
    {"{\"a\": " V ", \"b\": ${log.tries}}", "7", "{\"a\": \"7\", \"b\": 0}"},
    {"{\"a\": [" V ", ${log.status:-0}, ${log.status:--}]}", "", "{\"a\": [null, 0, \"-\"]}"},
    {"{\"a\": ${log.attempts.status}, \"b\": ${client.ip}}", "",
     "{\"a\": \"-, 200\", \"b\": \"::1\"}"},
    {"{\n  \"a\": \"" V "\"\n}\n", "b", "{\"a\": \"b\"}"},
    {"@cee: {\"a\": \"" V "\"}", "\"", "@cee: {\"a\": \"\\\"\"}"},
    {"[\"" V "\"] b", "\"", "[\"\\x22\"] b"},
    {"{\"a\": \"\\" V "\"}", "", "refused"},
    {"{\"a\": \"\\u00" V "\"}", "", "refused"},
    {"{\"a\": 1" V "}", "", "refused"},
    {"{\"a\": 1, " V ": 2}", "", "refused"},
    {"a\n" V, "", "refused"},
};

TEST_EACH(a_value_is_escaped_for_its_place_in_the_line, examples)
{
    struct arena arena = {0};
    struct log_entry entry = entry_with(slice_of(examples[_i].value));
    struct slice line = line_for(examples[_i].template, &entry, &arena);
    ASSERT_SLICE(line, examples[_i].line);
    arena_free(&arena);
}

static struct slice random_value(struct random *random, char bytes[8])
{
    static const char hard[] = "\"\\ |,;'[](){}#\n\r\t\0\x7f\xc3\xa9\xff"
                               "a1";
    for (size_t i = 0; i < 8; i++)
        bytes[i] = hard[random_next(random) % (sizeof hard - 1)];
    return (struct slice){bytes, random_next(random) % 9};
}

static size_t count_of(struct slice text, char c)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += text.data[i] == c;
    return count;
}

/* Each template, with the characters that a reader of its lines goes by. */
static const char *const layouts[][2] = {
    {V " " V V " " V, " \""},
    {"\"" V "\" \"" V " " V "\"", "\""},
    {V "|" V "|" V, "|"},
    {V ";" V "," V, ";,"},
    {"[" V "] (" V ")", "\""},
    {"a:" V "\tb:" V, "\t"},
    {V "#" V, "#"},
    {"a='" V "' b=" V, "'"},
};

TEST_EACH(no_value_can_end_a_line_or_add_a_field, layouts)
{
    struct random random = {1};
    for (int round = 0; round < 500; round++) {
        struct arena arena = {0};
        struct log_entry entry = entry_with(random_value(&random, (char[8]){0}));
        struct slice line = line_for(layouts[_i][0], &entry, &arena);
        for (const char *c = layouts[_i][1]; *c; c++)
            HOLDS(count_of(line, *c) == count_of(slice_of(layouts[_i][0]), *c));
        for (size_t i = 0; i < line.length; i++)
            HOLDS(line.data[i] == '\t' || (line.data[i] >= ' ' && line.data[i] <= '~'));
        arena_free(&arena);
    }
}

TEST(every_field_gives_valid_json_within_quotes_and_without)
{
    struct random random = {1};
    for (int round = 0; round < 20 * LOG_FIELD_COUNT; round++) {
        struct arena arena = {0};
        struct slice name = slice_of(log_fields[round % LOG_FIELD_COUNT].name);
        struct slice text = ARENA_JOIN(&arena, SLICE("{\"a\": \"${log."), name,
                                       SLICE("}\", \"b\": ${log."), name, SLICE("}}"));
        char bytes[8];
        struct log_entry entry = entry_with(random_value(&random, bytes));
        entry.tries.count = random_next(&random) % 3;
        for (size_t i = 0; i < ENTRY_TEXT_COUNT; i++)
            entry.texts[i] = entry.user_agent;
        struct slice line = line_for(text.data, &entry, &arena);
        json_t *json = json_loadb(line.data, line.length, JSON_ALLOW_NUL, NULL);
        HOLDS(json_object_size(json) == 2);
        json_decref(json);
        arena_free(&arena);
    }
}

static void assert_template_gives(const struct log_entry *entry, const char *prefix, json_t *object)
{
    const char *key;
    json_t *expected;
    json_object_foreach(object, key, expected)
    {
        struct arena arena = {0};
        struct slice text = ARENA_JOIN(&arena, SLICE("{\"a\": ${log."), slice_of(prefix),
                                       slice_of(key), SLICE("}}"));
        struct slice line = line_for(text.data, entry, &arena);
        json_t *json = json_loadb(line.data, line.length, 0, NULL);
        ck_assert_msg(json_equal(json_object_get(json, "a"), expected), "%s differs", key);
        json_decref(json);
        arena_free(&arena);
    }
}

TEST_EACH(a_template_has_each_field_of_the_json_form, two_tries)
{
    struct log_entry entry = entry_with(slice_of(""));
    entry.numbers.client_port = entry.numbers.status = 200;
    entry.numbers.until_connected = entry.numbers.until_response = SECOND;
    entry.tries = (try_list){&two_tries[_i], 1};
    for (size_t i = 0; i < ENTRY_TEXT_COUNT; i++)
        entry.texts[i] = slice_of(log_fields[LOG_FIELD_FIRST_TEXT + i].name);
    struct text line = {0};
    log_entry_format(&(struct log_formatter){.format = FORMAT_JSON}, &entry, &line);
    json_t *json = json_loadb(line.data, line.length, 0, NULL);
    ck_assert_uint_eq(json_object_size(json), LOG_FIELD_LAST_IN_JSON + 1);
    assert_template_gives(&entry, "", json);
    assert_template_gives(&entry, "timing.", json_object_get(json, "timing"));
    assert_template_gives(&entry, "attempts.",
                          json_array_get(json_object_get(json, "attempts"), 0));
    json_decref(json);
    text_free(&line);
}
