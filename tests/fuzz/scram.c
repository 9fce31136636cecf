/* Fuzzes a server's two SCRAM messages, which check_database cannot reach past a random nonce. */
#include "upstream/health/scram.h"
#include "support/fuzz.h"

void fuzz(struct slice input, struct arena *arena)
{
    struct slice challenge = exact_copy(slice_split(&input, '\n'), arena);
    struct scram scram = {.nonce = "nonce"};
    struct scram_key key = {0};
    struct text *out = new_text(arena);
    const char *fault = scram_add_final(&scram, "", "password", challenge, &key, out);
    HOLDS(key.iterations <= SCRAM_MAX_ITERATIONS);
    HOLDS(fault ? out->length == 0 : slice_starts_with(text_slice(out), "c=biws,r=nonce"));
    HOLDS(fault || !scram_verify(&scram, input));
}
