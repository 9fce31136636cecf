/* The value types that only pools and health checks use. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "config/values/values.h"
#include "http/syntax.h"
#include "upstream/pick/range.h"

static void read_factor(struct reader *reader, const struct setting *setting,
                        const struct node *node, void *value)
{
    char *end;
    double factor = strtod(node->text, &end);
    if (means_no(node->text))
        *(double *)value = 0;
    else if (*end == '\0' && factor >= (double)setting->min && factor <= (double)setting->max)
        *(double *)value = factor;
    else
        reject_value(reader, setting, node,
                     "is not a factor from %" PRId64 " to %" PRId64
                     "; write one such as 1.25, or off",
                     setting->min, setting->max);
}

static void write_factor(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    double factor = *(const double *)value;
    if (factor == 0)
        text_add_string(out, "off");
    else
        text_printf(out, "%g", factor);
}

const struct value_type factor_type = {sizeof(double), "1.25", false, read_factor, write_factor};

static void read_range(struct reader *reader, const struct setting *setting,
                       const struct node *node, void *value)
{
    struct slice last = slice_of(node->text);
    struct slice first = slice_trim(slice_split(&last, '-'));
    last = strchr(node->text, '-') ? slice_trim(last) : first;
    struct key_range range = {.last = INT64_MAX};
    if (range_number_of(first, &range.first) &&
        (last.length == 0 || range_number_of(last, &range.last)) && range.first <= range.last)
        *(struct key_range *)value = range;
    else
        reject_value(reader, setting, node,
                     "is not a range; write the lowest and highest key, as 1-10000, 10001- or "
                     "10.0.0.0-10.0.0.255");
}

static void write_range(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    const struct key_range *range = value;
    text_printf(out, "%" PRIu64 "-", range->first);
    if (range->last != INT64_MAX)
        text_printf(out, "%" PRIu64, range->last);
}

const struct value_type range_type = {sizeof(struct key_range), "1-10000", false, read_range,
                                      write_range};

static void read_bytes(struct reader *reader, const struct setting *setting UNUSED,
                       const struct node *node, void *value)
{
    if (strstr(node->text, "\\r") || strstr(node->text, "\\n"))
        report_warning(reader->problems, node->position,
                       "YAML reads \\r and \\n as line ends only within double quotes; use those");
    *(struct slice *)value = ARENA_JOIN(reader->arena, slice_of(node->text));
}

const struct value_type bytes_type = {sizeof(struct slice), "\"PING\\r\\n\"", false, read_bytes,
                                      write_slice};

static void read_hex(struct reader *reader, const struct setting *setting, const struct node *node,
                     void *value)
{
    char *bytes = arena_take(reader->arena, strlen(node->text) / 2 + 1);
    size_t count = 0;
    for (const char *next = node->text; bytes && *(next += strspn(next, " ")); next += 2) {
        if (hex_digit_value(next[0]) < 0 || hex_digit_value(next[1]) < 0) {
            reject_value(reader, setting, node,
                         "is not bytes; write pairs of digits, as \"00 1f\"");
            return;
        }
        bytes[count++] = (char)(hex_digit_value(next[0]) * 16 + hex_digit_value(next[1]));
    }
    *(struct slice *)value = (struct slice){bytes, count};
}

/* send_hex and expect_hex fill the same fields as send and expect, whose diff shows any change. */
static void write_nothing(const struct setting *setting UNUSED, const void *value UNUSED,
                          struct text *out UNUSED)
{
}

const struct value_type hex_type = {sizeof(struct slice), "\"00 1f\"", false, read_hex,
                                    write_nothing};

static const char *const load_words[] = {"", "header", "body", "json", "orca"};

static bool is_orca_name(struct slice name)
{
    return name.length == 0 || slice_is(name, "cpu") || slice_is(name, "memory") ||
           slice_is(name, "application");
}

static void read_load(struct reader *reader, const struct setting *setting, const struct node *node,
                      void *value)
{
    struct slice name = slice_of(node->text);
    struct slice word = slice_split(&name, ':');
    name = slice_trim(name);
    struct load_source source = {.name = arena_copy(reader->arena, name)};
    if (slice_is(word, load_words[LOAD_HEADER]) && http_is_token(name))
        source.kind = LOAD_HEADER;
    else if (slice_is(word, load_words[LOAD_BODY]) && name.length == 0)
        source.kind = LOAD_BODY;
    else if (slice_is(word, load_words[LOAD_JSON]) && name.length > 0)
        source.kind = LOAD_JSON;
    else if (slice_is(word, load_words[LOAD_ORCA]) && is_orca_name(name))
        source.kind = LOAD_ORCA;
    else
        reject_value(reader, setting, node,
                     "is not a place to read load from; write header:NAME, body, json:FIELD, orca, "
                     "orca:cpu, orca:memory or orca:application");
    *(struct load_source *)value = source;
}

static void write_load(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    const struct load_source *source = value;
    text_add_string(out, load_words[source->kind]);
    if (source->name && source->name[0])
        text_printf(out, ":%s", source->name);
}

const struct value_type load_type = {sizeof(struct load_source), "header:X-Load", false, read_load,
                                     write_load};
