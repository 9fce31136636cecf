#include "base/suggest.h"

#include <ctype.h>
#include <string.h>

#include "base/macros.h"

#define MAX_WORD_LENGTH 64

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char cost[MAX_WORD_LENGTH + 1][MAX_WORD_LENGTH + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
    size_t typed_length = strlen(suggestion->typed);
    size_t word_length = strlen(word);
    if (typed_length > MAX_WORD_LENGTH || word_length > MAX_WORD_LENGTH)
        return;
    size_t distance = edit_distance(suggestion->typed, typed_length, word, word_length);
    size_t shorter = MIN(typed_length, word_length);
    bool is_prefix = shorter >= 3 && strncmp(suggestion->typed, word, shorter) == 0;
    bool is_close = is_prefix || distance <= MAX(1, MAX(typed_length, word_length) / 3);
    if (is_close && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}
