/* The little of Redis's protocol that the checks of Redis and Sentinel need. Replies are read in
 * place; hiredis would allocate for whatever count a peer announces. Any thread may call these. */
#pragma once

#include "upstream/health/check.h"

#define NOT_REDIS "its answer is not in Redis's protocol"

enum resp_type {
    RESP_INCOMPLETE,
    RESP_MALFORMED,
    RESP_STATUS,
    RESP_ERROR,
    RESP_STRING,
    RESP_NULL,
    RESP_ARRAY, /* its items are the replies that follow */
};

struct resp_reply {
    enum resp_type type;
    struct slice text; /* for an array, the number of items */
};

/* Takes one reply from the front of `rest`. */
struct resp_reply resp_take(struct slice *rest);

#define RESP_ADD_COMMAND(out, ...) resp_add_command(out, (const char *[]){__VA_ARGS__, NULL})
void resp_add_command(struct text *out, const char *const *words);

/* Adds AUTH, if the login has a user or a password. */
void resp_add_auth(struct text *out, const struct login *login);

/* Takes the reply to resp_add_auth, if any is due, and returns the first reply after it. A refused
 * AUTH comes back as an error, in words that cannot hold the password. */
struct resp_reply resp_take_after_auth(struct slice *rest, const struct login *login);

/* Fails the check for a reply that is not the expected one, and advises `password_key` if a login
 * is the cause. Returns false if the reply is incomplete and more may come. */
bool resp_fail(struct resp_reply reply, bool is_final, const char *password_key,
               struct check_outcome *outcome);
