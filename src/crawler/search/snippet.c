#include "crawler/search/snippet.h"

#include "crawler/search/tokenizer.h"
#include "crawler/search/unicode.h"

/* In bytes, which makes a snippet about as wide in Chinese as in English. */
#define MATCHES_SPAN 120
#define SNIPPET_LENGTH 200
#define MAX_WORD_LENGTH 20

/* The latest tokens of a text, in a ring. */
struct recent_tokens {
    uint64_t hashes[MAX_PHRASE_TOKENS];
    const char *starts[MAX_PHRASE_TOKENS];
    size_t count;
};

/* Returns where `phrase` starts if the latest tokens are that phrase, or else NULL. */
static const char *match_phrase(const struct recent_tokens *recent, const struct phrase *phrase)
{
    if (recent->count < phrase->tokens.count)
        return NULL;
    size_t first = recent->count - phrase->tokens.count;
    for (size_t i = 0; i < phrase->tokens.count; i++) {
        if (recent->hashes[(first + i) % MAX_PHRASE_TOKENS] != phrase->tokens.items[i])
            return NULL;
    }
    return recent->starts[first % MAX_PHRASE_TOKENS];
}

static struct slice find_best_matches(struct slice body, const struct query *query, int wanted)
{
    struct slice best = {body.data, 0};
    int best_count = 0;
    const char *latest[MAX_PHRASES] = {0}; /* where each phrase was last found */
    struct recent_tokens recent = {0};
    struct tokenizer tokenizer;
    struct token token;
    tokenizer_start(&tokenizer, body);
    while (best_count < wanted && tokenizer_next(&tokenizer, &token)) {
        recent.hashes[recent.count % MAX_PHRASE_TOKENS] = token.hash;
        recent.starts[recent.count++ % MAX_PHRASE_TOKENS] = token.source.data;
        const char *end = token.source.data + token.source.length;
        const char *start = end;
        int count = 0;
        for (size_t i = 0; i < query->count; i++) {
            const char *match = match_phrase(&recent, &query->phrases[i]);
            if (match)
                latest[i] = match;
            if (match || (latest[i] && end - latest[i] <= MATCHES_SPAN)) {
                start = MIN(start, latest[i]);
                count++;
            }
        }
        if (count > best_count) {
            best = slice_between(start, end);
            best_count = count;
        }
    }
    return best;
}

/* Moves a cut towards `limit`, to a space if one is near, and else to the start of a character. */
static size_t adjust_cut(struct slice body, size_t cut, size_t limit)
{
    if (cut == 0 || cut == body.length)
        return cut;
    int step = cut < limit ? 1 : -1;
    for (size_t at = cut, moved = 0; moved < MAX_WORD_LENGTH; at += step, moved++) {
        if (is_one_of(body.data[at], " \n"))
            return at;
        if (at == limit)
            break;
    }
    while (cut != limit && (body.data[cut] & 0xc0) == 0x80)
        cut += step;
    return cut;
}

void snippet_add(struct text *out, struct slice body, const struct query *query, uint32_t phrases)
{
    struct slice matches = find_best_matches(body, query, __builtin_popcount(phrases));
    size_t first = matches.data - body.data;
    size_t context = SNIPPET_LENGTH - MIN(matches.length, SNIPPET_LENGTH);
    size_t start = first - MIN(first, context / 3);
    size_t end = MIN(start + SNIPPET_LENGTH, body.length);
    start = adjust_cut(body, start, first);
    end = adjust_cut(body, end, matches.length < SNIPPET_LENGTH ? first + matches.length : first);

    text_add_string(out, start > 0 ? "…" : "");
    for (struct slice rest = slice_trim((struct slice){body.data + start, end - start});
         rest.length > 0;) {
        unicode_add_printable(out, slice_split(&rest, '\n'));
        text_add_string(out, rest.length > 0 ? " " : "");
    }
    text_add_string(out, end < body.length ? "…" : "");
}
