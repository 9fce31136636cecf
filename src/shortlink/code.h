/* What may be a short link's code or its target, and codes made from targets. Pure. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

#define MAX_CODE_LENGTH 1024
#define MAX_TARGET_URL_LENGTH 2048
#define GENERATED_CODE_LENGTH 7
#define CODE_ATTEMPTS 16

struct generated_code {
    char string[GENERATED_CODE_LENGTH + 1];
};

/* The same on every machine, for ever. */
struct generated_code code_for_attempt(struct slice url, unsigned attempt);

/* The target that a code has now, or an empty slice. */
typedef struct slice code_lookup(void *context, struct slice code);

/* The made code that the URL has, else its first free one. False if others have them all. */
bool code_generate(struct slice url, code_lookup *lookup, void *context,
                   struct generated_code *code);

/* These three return NULL, or the rest of a sentence that says what is wrong. A code is kept as a
 * normal path without its first slash, and may be given as the whole of an old URL. */
const char *code_normalise(struct slice *code, struct arena *arena);
const char *target_normalise(struct slice *url, struct arena *arena);
const char *target_fault(struct slice url);

bool is_web_url(struct slice text);

/* As it would be typed: code_normalise gives the code back. */
void code_write(struct slice code, struct text *out);
