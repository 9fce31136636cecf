#include "crawler/search/terms.h"

#include <endian.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/table.h"
#include "crawler/search/tokenizer.h"

/* These, and the spelling of terms, are part of the index's format. */
#define MIN_FREQUENT_COUNT 12
#define MAX_COUNT 255 /* BM25 hardly tells higher counts apart */
#define NEIGHBOUR_HASHES 64
#define FILLER 0

/* A term is written as eight bytes, and then one that says where the next term stands. */
#define TERM_LENGTH 8
#define NEXT_POSITION ' '
#define SAME_POSITION '|'

/* Each variant of a word is a term of its own. */
enum variant {
    VARIANT_PLAIN,
    VARIANT_COUNT,
    VARIANT_BEFORE,
    VARIANT_AFTER = VARIANT_BEFORE + NEIGHBOUR_HASHES,
};

struct word {
    uint64_t hash;
    size_t count;
    struct word *next; /* with the same count */
    bool is_listed;
};

struct body {
    struct arena arena;
    struct table words;
    ARRAY_OF(struct word *) tokens;
    size_t capacity;
};

/* The top bit of each byte is set, so that none is a NUL or a quote. */
static void add_term(struct text *out, uint64_t word, unsigned variant, char ending)
{
    char bytes[TERM_LENGTH + 1];
    uint64_t term = htole64((word + variant * 0x9e3779b97f4a7c15) | 0x8080808080808080);
    memcpy(bytes, &term, TERM_LENGTH);
    bytes[TERM_LENGTH] = ending;
    text_add(out, (struct slice){bytes, sizeof bytes});
}

static void add_neighbour_term(struct text *out, uint64_t word, enum variant side,
                               uint64_t neighbour, char ending)
{
    add_term(out, word, side + neighbour % NEIGHBOUR_HASHES, ending);
}

static struct word *find_or_add_word(struct body *body, uint64_t hash)
{
    struct word *word = table_get(&body->words, (struct slice){(char *)&hash, sizeof hash});
    if (word)
        return word;
    word = arena_take(&body->arena, sizeof *word);
    if (!word)
        return NULL;
    *word = (struct word){.hash = hash};
    struct slice key = {(char *)&word->hash, sizeof hash};
    return table_put(&body->words, key, word) ? word : NULL;
}

static bool add_token(struct body *body, uint64_t hash)
{
    if (body->tokens.count == body->capacity) {
        body->capacity = MAX(2 * body->capacity, 1024);
        void *grown = reallocarray(body->tokens.items, body->capacity, sizeof(struct word *));
        if (!grown)
            return false;
        body->tokens.items = grown;
    }
    struct word *word = find_or_add_word(body, hash);
    if (!word)
        return false;
    word->count++;
    body->tokens.items[body->tokens.count++] = word;
    return true;
}

static void write_body(const struct body *body, struct text *out)
{
    struct word *const *tokens = body->tokens.items;
    for (size_t i = 0, last = body->tokens.count - 1; i < body->tokens.count; i++) {
        uint64_t word = tokens[i]->hash;
        if (tokens[i]->count < MIN_FREQUENT_COUNT) {
            add_term(out, word, VARIANT_PLAIN, NEXT_POSITION);
            continue;
        }
        /* At either end of the text any hash will do, since no phrase goes beyond it. */
        add_neighbour_term(out, word, VARIANT_BEFORE, tokens[i - (i > 0)]->hash, SAME_POSITION);
        add_neighbour_term(out, word, VARIANT_AFTER, tokens[i + (i < last)]->hash, NEXT_POSITION);
    }
}

static void write_counts(const struct body *body, struct text *out)
{
    struct word *by_count[MAX_COUNT + 1] = {0};
    size_t end = 0;
    ARRAY_EACH (token, body->tokens) {
        struct word *word = *token;
        if (word->count < MIN_FREQUENT_COUNT || word->is_listed)
            continue;
        size_t count = MIN(word->count, MAX_COUNT);
        word->is_listed = true;
        word->next = by_count[count];
        by_count[count] = word;
        end = MAX(end, count + 1);
    }
    for (size_t count = 0; count < end; count++) {
        for (const struct word *word = by_count[count]; word; word = word->next)
            add_term(out, word->hash, VARIANT_COUNT, SAME_POSITION);
        /* FTS5 cannot skip a position, so each has a filler. */
        add_term(out, FILLER, VARIANT_PLAIN, NEXT_POSITION);
    }
}

bool terms_of_page(struct slice title, struct slice text, struct page_terms *terms)
{
    struct tokenizer tokenizer;
    struct token token;
    for (tokenizer_start(&tokenizer, title); tokenizer_next(&tokenizer, &token);) {
        add_term(&terms->columns[COLUMN_TITLE], token.hash, VARIANT_PLAIN, NEXT_POSITION);
        terms->length += !token.is_gap;
    }

    struct body body = {0};
    bool is_whole = true;
    for (tokenizer_start(&tokenizer, text); is_whole && tokenizer_next(&tokenizer, &token);) {
        is_whole = add_token(&body, token.hash);
        terms->length += !token.is_gap;
    }
    write_body(&body, &terms->columns[COLUMN_BODY]);
    write_counts(&body, &terms->columns[COLUMN_COUNTS]);
    free(body.tokens.items);
    table_free(&body.words);
    arena_free(&body.arena);

    for (size_t i = 0; i < COLUMN_TOTAL; i++)
        is_whole &= !terms->columns[i].failed;
    return is_whole;
}

void terms_free(struct page_terms *terms)
{
    for (size_t i = 0; i < COLUMN_TOTAL; i++)
        text_free(&terms->columns[i]);
}

/* Terms at the same position of a query are alternatives. */
void terms_add_phrase_query(struct text *query, const uint64_t *tokens, size_t count)
{
    text_add_string(query, "\"");
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            add_neighbour_term(query, tokens[i], VARIANT_BEFORE, tokens[i - 1], SAME_POSITION);
        else if (count > 1)
            add_neighbour_term(query, tokens[i], VARIANT_AFTER, tokens[i + 1], SAME_POSITION);
        add_term(query, tokens[i], VARIANT_PLAIN, NEXT_POSITION);
    }
    text_add_string(query, "\"");
}

void terms_add_count_query(struct text *query, uint64_t word)
{
    text_add_string(query, "\"");
    add_term(query, word, VARIANT_COUNT, NEXT_POSITION);
    text_add_string(query, "\"");
}

static int split_terms(Fts5Tokenizer *tokenizer UNUSED, void *context, int purpose UNUSED,
                       const char *text, int length,
                       int (*on_term)(void *, int, const char *, int, int, int))
{
    int flags = 0;
    for (int at = 0; at + TERM_LENGTH < length; at += TERM_LENGTH + 1) {
        int result = on_term(context, flags, text + at, TERM_LENGTH, at, at + TERM_LENGTH);
        if (result != SQLITE_OK)
            return result;
        flags = text[at + TERM_LENGTH] == SAME_POSITION ? FTS5_TOKEN_COLOCATED : 0;
    }
    return SQLITE_OK;
}

/* The tokenizer has no state, but FTS5 needs a pointer that is not NULL. */
static int create_tokenizer(void *context, const char **arguments UNUSED, int count UNUSED,
                            Fts5Tokenizer **tokenizer)
{
    *tokenizer = context;
    return SQLITE_OK;
}

static void delete_tokenizer(Fts5Tokenizer *tokenizer UNUSED)
{
}

int terms_register(fts5_api *fts5)
{
    fts5_tokenizer methods = {create_tokenizer, delete_tokenizer, split_terms};
    return fts5->xCreateTokenizer(fts5, "terms", fts5, &methods, NULL);
}
