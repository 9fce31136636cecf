/* Finds the closest match for a misspelt word. Offer each valid word, then read `best`. Any thread
 * may call it. */
#pragma once

#include <stddef.h>

struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing offered is close */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *word);
