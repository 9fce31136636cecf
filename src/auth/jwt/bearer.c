#include "auth/jwt/bearer.h"

#include "base/text.h"

struct slice bearer_find(const struct request *request, const char *cookie)
{
    const struct http_field *field = http_head_find_kind(request->head, FIELD_AUTHORIZATION);
    struct slice value = field ? field->value : slice_of("");
    size_t length = strlen("Bearer");
    if (value.length >= length && slice_is_any_case((struct slice){value.data, length}, "Bearer") &&
        (value.length == length || is_one_of(value.data[length], " \t")))
        return slice_trim(slice_from(value, length));
    return cookie ? request_cookie(request, cookie) : slice_of("");
}

struct slice bearer_challenge(const char *realm, enum end_reason refusal, const char *detail,
                              struct arena *arena)
{
    struct text text = {0};
    text_add_string(&text, "Bearer realm=\"");
    for (const char *c = realm; *c; c++) {
        text_add_string(&text, is_one_of(*c, "\"\\") ? "\\" : "");
        text_add(&text, (struct slice){c, 1});
    }
    text_add_string(&text, "\"");
    if (refusal != REJECTED_NO_CREDENTIALS)
        text_printf(&text, ", error=\"%s\", error_description=\"%s\"",
                    refusal == REJECTED_NOT_PERMITTED ? "insufficient_scope" : "invalid_token",
                    detail);
    struct slice challenge = text.failed ? slice_of("") : ARENA_JOIN(arena, text_slice(&text));
    text_free(&text);
    return challenge;
}
