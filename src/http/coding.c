#include "http/coding.h"

#include "http/directives.h"
#include "http/list.h"

#define MIN_COMPRESS_LENGTH 256

/* A weight is a q-value in thousandths. */
#define FULL_WEIGHT 1000
#define UNLISTED (-1)

const char *coding_name(enum coding coding)
{
    static const char *const names[CODING_COUNT] = {
        [CODING_IDENTITY] = "identity",
        [CODING_GZIP] = "gzip",
        [CODING_BROTLI] = "br",
        [CODING_ZSTD] = "zstd",
    };
    return names[coding];
}

enum coding coding_named(struct slice name)
{
    for (enum coding coding = 0; coding < CODING_COUNT; coding++) {
        if (slice_is(name, coding_name(coding)))
            return coding;
    }
    return CODING_IDENTITY;
}

bool codings_has(const struct codings *codings, enum coding coding)
{
    for (size_t i = 0; i < codings->count; i++) {
        if (codings->items[i] == coding)
            return true;
    }
    return false;
}

void codings_remove(struct codings *codings, enum coding coding)
{
    size_t kept = 0;
    for (size_t i = 0; i < codings->count; i++) {
        if (codings->items[i] != coding)
            codings->items[kept++] = codings->items[i];
    }
    codings->count = kept;
}

/* A q-value that is not a number counts as 0, since identity is always safe to send. */
static int parse_weight(struct slice parameters)
{
    if (!slice_is_any_case(slice_trim(slice_split(&parameters, '=')), "q"))
        return FULL_WEIGHT;
    struct slice decimals = slice_trim(slice_split(&parameters, ';'));
    uint64_t whole;
    if (slice_to_number(slice_split(&decimals, '.'), &whole) && whole > 0)
        return FULL_WEIGHT;
    int weight = 0;
    int unit = FULL_WEIGHT;
    for (size_t i = 0; i < decimals.length; i++) {
        if (decimals.data[i] < '0' || decimals.data[i] > '9')
            return 0;
        unit /= 10;
        weight += unit * (decimals.data[i] - '0');
    }
    return weight;
}

/* A coding that is listed twice has its first weight. One that is not listed has that of "*". */
static void read_weights(const struct http_head *request, int weights[CODING_COUNT])
{
    int of_the_rest = 0;
    for (enum coding coding = 0; coding < CODING_COUNT; coding++)
        weights[coding] = UNLISTED;
    struct http_list list = http_list_named(request, "Accept-Encoding");
    for (struct slice item; http_list_next(&list, &item);) {
        struct slice name = slice_trim(slice_split(&item, ';'));
        if (slice_is(name, "*"))
            of_the_rest = parse_weight(item);
        for (enum coding coding = 0; coding < CODING_COUNT; coding++) {
            if (weights[coding] == UNLISTED && slice_is_any_case(name, coding_name(coding)))
                weights[coding] = parse_weight(item);
        }
    }
    for (enum coding coding = 0; coding < CODING_COUNT; coding++) {
        if (weights[coding] == UNLISTED)
            weights[coding] = of_the_rest;
    }
}

enum coding http_choose_coding(const struct http_head *request, const struct codings *offered)
{
    int weights[CODING_COUNT];
    read_weights(request, weights);
    enum coding best = CODING_IDENTITY;
    int weight_to_beat = MAX(weights[CODING_IDENTITY] - 1, 0);
    for (size_t i = 0; i < offered->count; i++) {
        if (weights[offered->items[i]] > weight_to_beat) {
            best = offered->items[i];
            weight_to_beat = weights[best];
        }
    }
    return best;
}

enum coding http_choose_compression(const struct http_head *request, const struct codings *offered)
{
    return directives_parse(request, "Cache-Control").no_transform
               ? CODING_IDENTITY
               : http_choose_coding(request, offered);
}

static bool is_text(struct slice type)
{
    static const char *const subtypes[] = {"json", "javascript", "xml", "x-ndjson", "wasm", "yaml"};
    struct slice subtype = slice_trim(slice_split(&type, ';'));
    if (slice_is_any_case(slice_split(&subtype, '/'), "text"))
        return !slice_is_any_case(subtype, "event-stream");
    const char *plus = memrchr(subtype.data, '+', subtype.length);
    if (plus)
        subtype = slice_from(subtype, plus + 1 - subtype.data);
    for (size_t i = 0; i < LENGTH_OF(subtypes); i++) {
        if (slice_is_any_case(subtype, subtypes[i]))
            return true;
    }
    return false;
}

bool http_is_worth_compressing(const struct http_head *response)
{
    bool says_length =
        response->framing == BODY_SIZED || (response->kinds & KIND(FIELD_CONTENT_LENGTH));
    struct slice type = http_head_value(response, "Content-Type");
    return http_status_has_body(response->status) &&
           (!says_length || response->content_length >= MIN_COMPRESS_LENGTH) && is_text(type) &&
           !slice_starts_with(type, "application/grpc") &&
           !http_head_find(response, slice_of("Content-Encoding")) &&
           !directives_parse(response, "Cache-Control").no_transform;
}

bool http_varies_by_coding(const struct http_head *response)
{
    struct http_list list = http_list_named(response, "Vary");
    for (struct slice name; http_list_next(&list, &name);) {
        if (slice_is(name, "*") || slice_is_any_case(name, "Accept-Encoding"))
            return true;
    }
    return false;
}
