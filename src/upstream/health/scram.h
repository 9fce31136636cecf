/* The client's side of SCRAM-SHA-256 (RFC 5802 and RFC 7677), with no channel binding. Any thread
 * may call these. */
#pragma once

#include "base/digest.h"
#include "base/text.h"

/* Deriving a key holds up the thread, for about a millisecond in every 2,000 iterations. */
#define SCRAM_MAX_ITERATIONS 100000

/* The salted password, kept while the server's salt and iteration count stay the same. A key serves
 * one password. A zeroed key is empty. */
struct scram_key {
    struct digest salt_digest;
    unsigned iterations;
    struct digest salted_password;
};

/* One exchange. */
struct scram {
    char nonce[25];
    struct digest server_signature;
};

/* Makes up the client's nonce. Returns false if there are no random bytes. */
bool scram_init(struct scram *scram);

/* Adds the client's first message. PostgreSQL knows the user already, and is given "" here. */
void scram_add_first(const struct scram *scram, const char *user, struct text *out);

/* Adds the client's final message, in answer to the server's first. Returns NULL, or what is wrong
 * with the server's message. */
const char *scram_add_final(struct scram *scram, const char *user, const char *password,
                            struct slice server_first, struct scram_key *key, struct text *out);

/* Whether the server's final message proves that it knows the password. */
bool scram_verify(const struct scram *scram, struct slice server_final);
