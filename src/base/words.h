/* Splits and quotes the command lines of the stats socket. Words are separated by spaces. A word
 * that holds a space goes in double quotes, within which a backslash escapes the next character.
 * The state file uses the same syntax, so the syntax must not change. Any thread may call these. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

#define MAX_WORDS 16

struct words {
    const char *items[MAX_WORDS];
    size_t count;
};

/* Returns false if there are too many words, a quote is left open, or memory ran out. */
bool words_split(struct slice line, struct arena *arena, struct words *words);

/* Adds a space and the word, quoted. */
void words_add(struct text *line, const char *word);

/* Whether the words match a pattern such as "limit NAME reset KEY". A pattern word in capitals
 * matches any word, which is added to `arguments`. A final "..." matches any number of words. */
bool words_match(const struct words *words, const char *pattern, struct words *arguments);
