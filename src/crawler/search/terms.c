#include "crawler/search/terms.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/hash.h"
#include "base/table.h"
#include "crawler/search/tokenizer.h"

/* All of these are part of the index's format. */
#define MIN_FREQUENT_COUNT 12
#define MAX_COUNT 255 /* BM25 hardly tells higher counts apart */
#define NEIGHBOUR_HASHES 32
/* A term ends with one of these, which says where the next term stands. No token holds either. */
#define NEXT_POSITION '\1'
#define SAME_POSITION '\2'
/* Nor does a token hold these, which follow the word in a count term or a neighbour term. */
#define COUNT_MARK '*'
#define BEFORE_MARK '<'
#define AFTER_MARK '>'

struct word {
    struct slice text;
    size_t count;
    char hash;
    struct word *next; /* with the same count */
    bool is_listed;
};

struct body {
    struct arena arena;
    struct table words;
    ARRAY_OF(struct word *) tokens;
    size_t capacity;
};

static char neighbour_hash(struct slice token)
{
    return '@' + hash_bytes(token) % NEIGHBOUR_HASHES;
}

static void add_term(struct text *out, struct slice word, char ending)
{
    text_add(out, word);
    text_add(out, (struct slice){&ending, 1});
}

static void add_neighbour_term(struct text *out, struct slice word, char mark, char hash,
                               char ending)
{
    text_add(out, word);
    text_add(out, (struct slice){(char[]){mark, hash, ending}, 3});
}

static struct word *find_or_add_word(struct body *body, struct slice text)
{
    struct word *word = table_get(&body->words, text);
    if (word)
        return word;
    word = arena_take(&body->arena, sizeof *word);
    if (!word)
        return NULL;
    *word = (struct word){.text = ARENA_JOIN(&body->arena, text), .hash = neighbour_hash(text)};
    return !body->arena.failed && table_put(&body->words, word->text, word) ? word : NULL;
}

static bool add_token(struct body *body, struct slice text)
{
    if (body->tokens.count == body->capacity) {
        body->capacity = MAX(2 * body->capacity, 1024);
        void *grown = reallocarray(body->tokens.items, body->capacity, sizeof(struct word *));
        if (!grown)
            return false;
        body->tokens.items = grown;
    }
    struct word *word = find_or_add_word(body, text);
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
        struct slice word = tokens[i]->text;
        if (tokens[i]->count < MIN_FREQUENT_COUNT) {
            add_term(out, word, NEXT_POSITION);
            continue;
        }
        /* At either end of the text any hash will do, since no phrase goes beyond it. */
        add_neighbour_term(out, word, BEFORE_MARK, tokens[i - (i > 0)]->hash, SAME_POSITION);
        add_neighbour_term(out, word, AFTER_MARK, tokens[i + (i < last)]->hash, NEXT_POSITION);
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
        for (const struct word *word = by_count[count]; word; word = word->next) {
            text_add(out, word->text);
            text_add(out, (struct slice){(char[]){COUNT_MARK, SAME_POSITION}, 2});
        }
        /* FTS5 cannot skip a position, so each has a filler. */
        add_term(out, slice_of("-"), NEXT_POSITION);
    }
}

bool terms_of_page(struct slice title, struct slice text, struct page_terms *terms)
{
    struct tokenizer tokenizer;
    struct token token;
    for (tokenizer_start(&tokenizer, title); tokenizer_next(&tokenizer, &token);) {
        add_term(&terms->columns[COLUMN_TITLE], token.folded, NEXT_POSITION);
        terms->length += !token.is_gap;
    }

    struct body body = {0};
    bool is_whole = true;
    for (tokenizer_start(&tokenizer, text); is_whole && tokenizer_next(&tokenizer, &token);) {
        is_whole = add_token(&body, token.folded);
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

/* No token holds a double quote, so within quotes none is read as FTS5's syntax. Terms at the same
 * position of a query are alternatives. */
void terms_add_phrase_query(struct text *query, const struct slice *tokens, size_t count)
{
    text_add_string(query, "\"");
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            add_neighbour_term(query, tokens[i], BEFORE_MARK, neighbour_hash(tokens[i - 1]),
                               SAME_POSITION);
        else if (count > 1)
            add_neighbour_term(query, tokens[i], AFTER_MARK, neighbour_hash(tokens[i + 1]),
                               SAME_POSITION);
        add_term(query, tokens[i], NEXT_POSITION);
    }
    text_add_string(query, "\"");
}

void terms_add_count_query(struct text *query, struct slice word)
{
    text_printf(query, "\"%.*s%c%c\"", SLICE_ARGS(word), COUNT_MARK, NEXT_POSITION);
}

static int split_terms(Fts5Tokenizer *tokenizer UNUSED, void *context, int purpose UNUSED,
                       const char *text, int length,
                       int (*on_term)(void *, int, const char *, int, int, int))
{
    int flags = 0;
    for (int start = 0, end = 0; end < length; end++) {
        if (text[end] != NEXT_POSITION && text[end] != SAME_POSITION)
            continue;
        int result = on_term(context, flags, text + start, end - start, start, end);
        if (result != SQLITE_OK)
            return result;
        flags = text[end] == SAME_POSITION ? FTS5_TOKEN_COLOCATED : 0;
        start = end + 1;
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
