#include "route/case.h"

#include <locale.h>
#include <pthread.h>
#include <wchar.h>
#include <wctype.h>

#include "base/utf8.h"

static locale_t unicode;

static void load_locale(void)
{
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static bool is_capital(char c)
{
    return c >= 'A' && c <= 'Z';
}

struct slice case_fold_ascii(struct slice text, struct arena *arena)
{
    size_t first = 0;
    while (first < text.length && !is_capital(text.data[first]))
        first++;
    char *folded = first < text.length ? arena_take(arena, text.length) : NULL;
    if (!folded)
        return text;
    for (size_t i = 0; i < text.length; i++)
        folded[i] = (char)(text.data[i] | is_capital(text.data[i]) << 5);
    return (struct slice){folded, text.length};
}

/* Converts to upper case and then to lower, so that letters with one capital, such as s and the
 * long s, fold alike. */
static char *fold_character(struct slice character, char *out)
{
    wchar_t code = character.data[0] & (0x7f >> character.length);
    for (size_t i = 1; i < character.length; i++)
        code = code << 6 | (character.data[i] & 0x3f);
    wchar_t folded = (wchar_t)towlower(towupper(code));
    size_t length = folded == code ? (size_t)-1 : wcrtomb(out, folded, &(mbstate_t){0});
    return length == (size_t)-1 ? mempcpy(out, character.data, character.length) : out + length;
}

struct slice case_fold_unicode(struct slice text, struct arena *arena)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    size_t first = 0;
    while (first < text.length && !(text.data[first] & 0x80))
        first++;
    if (first == text.length || pthread_once(&once, load_locale) != 0 || !unicode)
        return text;
    char *start = arena_take(arena, 2 * text.length); /* two bytes may become three */
    if (!start)
        return text;
    char *end = start;
    locale_t before = uselocale(unicode);
    while (text.length > 0) {
        size_t length = text.data[0] & 0x80 ? utf8_character_length(text) : 1;
        if (length > 1)
            end = fold_character((struct slice){text.data, length}, end);
        else
            *end++ = text.data[0];
        text = slice_from(text, length > 1 ? length : 1);
    }
    uselocale(before);
    return slice_between(start, end);
}
