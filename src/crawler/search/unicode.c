#include "crawler/search/unicode.h"

#include <unicode/utf8.h>

UChar32 unicode_take(struct slice *rest)
{
    int32_t used = 0;
    int32_t length = MIN(rest->length, U8_MAX_LENGTH);
    UChar32 c;
    U8_NEXT_OR_FFFD(rest->data, used, length, c);
    *rest = slice_from(*rest, used);
    return c;
}

bool unicode_is_control(UChar32 c)
{
    if (c < 0xa0)
        return c < ' ' || c > '~';
    return u_hasBinaryProperty(c, UCHAR_BIDI_CONTROL);
}

void unicode_add_printable(struct text *out, struct slice text)
{
    while (text.length > 0) {
        const char *start = text.data;
        UChar32 c = unicode_take(&text);
        bool is_replaced = c == REPLACEMENT_CHARACTER || unicode_is_control(c);
        text_add(out, is_replaced ? slice_of("\ufffd") : slice_between(start, text.data));
    }
}
