#include "crawler/search/query.h"

#include "base/utf8.h"
#include "crawler/search/tokenizer.h"
#include "crawler/search/unicode.h"

#define IDEOGRAPHIC_SPACE 0x3000

static bool is_quote(UChar32 c)
{
    return c == '"' || c == u'“' || c == u'”';
}

static bool has_quote(struct slice text)
{
    while (text.length > 0) {
        if (is_quote(unicode_take(&text)))
            return true;
    }
    return false;
}

/* Appends an argument with plain quotes, and with a newline wherever a phrase ends unless it is
 * quoted. The shell does not split at the space that Chinese and Japanese keyboards type. */
static void add_argument(struct text *line, struct slice argument)
{
    bool splits_at_spaces = has_quote(argument);
    while (argument.length > 0) {
        const char *start = argument.data;
        UChar32 c = unicode_take(&argument);
        if (is_quote(c))
            text_add_string(line, "\"");
        else if (u_isUWhiteSpace(c))
            text_add_string(line, splits_at_spaces || c == IDEOGRAPHIC_SPACE ? "\n" : " ");
        else
            text_add(line, slice_between(start, argument.data));
    }
    text_add_string(line, "\n");
}

/* A quote that is not closed, or that follows a word as in 27", is just punctuation. */
static struct slice take_phrase(struct slice *line, struct arena *arena)
{
    bool is_quoted = line->data[0] == '"' && memchr(line->data + 1, '"', line->length - 1);
    *line = slice_from(*line, is_quoted);
    struct slice phrase = slice_split(line, is_quoted ? '"' : '\n');
    char *copy = arena_copy(arena, phrase);
    if (!copy)
        return slice_of("");
    for (char *newline = copy; (newline = strchr(newline, '\n'));)
        *newline = ' ';
    return slice_trim(slice_of(copy));
}

static bool is_same_phrase(const struct phrase *a, const struct phrase *b)
{
    return a->tokens.count == b->tokens.count &&
           memcmp(a->tokens.items, b->tokens.items, a->tokens.count * sizeof(uint64_t)) == 0;
}

static const char *add_phrase(struct query *query, struct slice typed, struct arena *arena)
{
    struct phrase phrase = {.typed = typed};
    struct tokenizer tokenizer;
    struct token token;
    if (!ARENA_ARRAY(arena, phrase.tokens, MAX_PHRASE_TOKENS))
        return "out of memory";
    for (tokenizer_start(&tokenizer, typed); tokenizer_next(&tokenizer, &token);) {
        if (phrase.tokens.count == MAX_PHRASE_TOKENS)
            return "a phrase may have at most 128 words, or characters of Chinese; shorten it";
        phrase.tokens.items[phrase.tokens.count++] = token.hash;
    }
    if (phrase.tokens.count == 0)
        return NULL;
    for (size_t i = 0; i < query->count; i++) {
        if (is_same_phrase(&query->phrases[i], &phrase))
            return NULL;
    }
    if (query->count == MAX_PHRASES)
        return "a search may have at most 32 words; leave some out, or quote them as a phrase";
    query->phrases[query->count++] = phrase;
    return NULL;
}

const char *query_parse(char *const *arguments, size_t count, struct arena *arena,
                        struct query *query)
{
    struct text line = {0};
    for (size_t i = 0; i < count; i++)
        add_argument(&line, slice_of(arguments[i]));
    struct slice rest = text_slice(&line);
    const char *fault = utf8_is_valid(rest) ? NULL : "the words are not UTF-8; check the locale";
    query->count = 0;
    while (rest.length > 0 && !fault)
        fault = add_phrase(query, take_phrase(&rest, arena), arena);
    if (line.failed || arena->failed)
        fault = "out of memory";
    text_free(&line);
    return fault;
}
