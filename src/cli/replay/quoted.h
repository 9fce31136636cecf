/* Scans text in double quotes, with the backslash escapes that JSON and the combined format share.
 * Any thread may call these. */
#pragma once

#include "base/scan.h"

/* `rest` starts after the opening quote. Takes the text, still escaped, and the closing quote. */
static inline bool scan_quoted(struct slice *rest, struct slice *text)
{
    const char *end = rest->data + rest->length;
    for (const char *quote = rest->data; (quote = memchr(quote, '"', end - quote)); quote++) {
        const char *backslashes = quote;
        while (backslashes > rest->data && backslashes[-1] == '\\')
            backslashes--;
        if ((quote - backslashes) % 2 == 0) {
            *text = slice_between(rest->data, quote);
            *rest = slice_between(quote + 1, end);
            return true;
        }
    }
    return false;
}

/* Takes a byte, or an escape such as \n or \". `rest` must not be empty. */
static inline char scan_escaped_byte(struct slice *rest)
{
    static const char letters[] = "bfnrtv\"\\/";
    static const char bytes[] = "\b\f\n\r\t\v\"\\/";
    char c = *scan_take(rest, 1).data;
    if (c != '\\' || rest->length == 0 || !is_one_of(*rest->data, letters))
        return c;
    return bytes[strchr(letters, *scan_take(rest, 1).data) - letters];
}
