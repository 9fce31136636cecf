/* A command line of the stats socket. Words are parted by spaces; one that holds a space goes
 * within double quotes, where a backslash makes the next character plain. The state file
 * is written the same way, so this must stay as it is. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

#define MAX_WORDS 16

struct words {
    const char *items[MAX_WORDS];
    size_t count;
};

/* False if there are too many, or a quote is left open. */
bool words_split(struct slice line, struct arena *arena, struct words *words);

/* Adds a space and the word, quoted. */
void words_add(struct text *line, const char *word);

/* Whether the words fit a pattern such as "limit NAME reset KEY". Those in capitals stand for any
 * word, and are put in `arguments`. */
bool words_match(const struct words *words, const char *pattern, struct words *arguments);
