/* An endpoint's streak of failed tries, which both passive health and health checks can end. Any
 * thread that holds the pool's lock may call these. */
#pragma once

#include "upstream/pool/state.h"

void streak_describe(const struct endpoint *endpoint, struct text *out);
void streak_end(struct endpoint *endpoint);

/* Ends the streak, and also the ejection and the back-off. */
void streak_reset(struct endpoint *endpoint);
