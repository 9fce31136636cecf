/* Fuzzes URL resolution. The input is a base URL, and on the next line a reference. */
#include "http/url.h"

#include "support/urls.h"

void fuzz(struct slice input, struct arena *arena)
{
    struct text *base = new_text(arena);
    struct text *resolved = new_text(arena);
    if (url_resolve(slice_of(""), exact_copy(slice_split(&input, '\n'), arena), base))
        check_is_resolved(text_slice(base), arena);
    else
        text_clear(base);
    if (url_resolve(exact_copy(text_slice(base), arena), input, resolved))
        check_is_resolved(text_slice(resolved), arena);
}
