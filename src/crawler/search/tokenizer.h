/* Splits UTF-8 into tokens, in the same way for pages and for queries. A change to these rules
 * needs a new format version of the index. Only the main thread may call these.
 *
 * A token is a word, a number such as 19.99, or a currency or percent sign. Chinese, Japanese and
 * Thai do not mark where words end, and Korean joins endings to them. There each character is a
 * token, and a word is found as a phrase. */
#pragma once

#include "base/slice.h"

/* A longer word is split into several tokens. */
#define MAX_WORD_CHARACTERS 64
/* Unicode's normal forms make at most 18 characters of one. */
#define MAX_FOLDED_CHARACTERS (18 * MAX_WORD_CHARACTERS)

struct token {
    struct slice folded; /* for case, width and composition; valid until the next token */
    uint64_t hash;       /* of that */
    struct slice source;
    /* A gap keeps the tokens on either side from forming a phrase. It stands for a newline, or for
     * punctuation between two characters that could otherwise be one word. */
    bool is_gap;
};

struct tokenizer {
    struct slice rest;
    int previous_kind;
    char folded[4 * MAX_FOLDED_CHARACTERS];
};

void tokenizer_start(struct tokenizer *tokenizer, struct slice text);

/* Returns false at the end of the text. A gap is never the first token or the last. */
bool tokenizer_next(struct tokenizer *tokenizer, struct token *token);
