#include "http/coding.h"

#include "http/directives.h"
#include "http/list.h"

#define MIN_COMPRESS_LENGTH 256

/* Whether the parameters are "q=0", with any number of zeros after the point. */
static bool has_zero_weight(struct slice parameters)
{
    struct slice weight = slice_trim(parameters);
    if (!slice_is_any_case(slice_trim(slice_split(&weight, '=')), "q"))
        return false;
    for (size_t i = 0; i < weight.length; i++) {
        if (weight.data[i] >= '1' && weight.data[i] <= '9')
            return false;
    }
    return true;
}

bool http_accepts_gzip(const struct http_head *request)
{
    if (directives_parse(request, "Cache-Control").no_transform)
        return false;
    struct http_list list = http_list_named(request, "Accept-Encoding");
    bool accepts_any = false;
    for (struct slice item; http_list_next(&list, &item);) {
        struct slice coding = slice_trim(slice_split(&item, ';'));
        if (slice_is_any_case(coding, "gzip"))
            return !has_zero_weight(item);
        accepts_any |= slice_is(coding, "*") && !has_zero_weight(item);
    }
    return accepts_any;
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
