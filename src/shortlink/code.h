/* Validates the codes and target URLs of short links, and generates codes from URLs. Any thread may
 * call these. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

#define MAX_CODE_LENGTH 1024
#define MAX_TARGET_URL_LENGTH 2048
#define GENERATED_CODE_LENGTH 7
#define CODE_ATTEMPTS 16
#define NO_MEMORY "does not fit in memory"

struct generated_code {
    char string[GENERATED_CODE_LENGTH + 1];
};

/* The result depends only on the arguments, and must never change between machines or versions. */
struct generated_code code_for_attempt(struct slice url, unsigned attempt);

/* The target that a code has now, or an empty slice. */
typedef struct slice code_lookup(void *context, struct slice code);

/* Finds the generated code that the URL already has, or else its first free one. Returns false if
 * other URLs have all of its codes. */
bool code_generate(struct slice url, code_lookup *lookup, void *context,
                   struct generated_code *code);

/* These three return NULL, or the end of a sentence that says what is wrong. A code is stored as a
 * normalised path without its leading slash, and may be given as a whole URL. */
const char *code_normalise(struct slice *code, struct arena *arena);
const char *target_normalise(struct slice *url, struct arena *arena);
const char *target_fault(struct slice url);

bool is_web_url(struct slice text);

/* Writes a code with escapes, such that code_normalise gives the same code back. */
void code_write(struct slice code, struct text *out);
