/* Compares what the two files do with one request. Only the main thread may call this. */
#pragma once

#include "cli/replay/unknown.h"

/* A row is (identifier, name in JSON, what the requests would do). If several apply to a request,
 * the first counts. */
/* clang-format off */
#define CHANGE_KINDS(ROW) \
    ROW(CHANGE_NO_LISTENER, "no_listener", "find no listener") \
    ROW(CHANGE_LIMITED, "limited", "be refused by a rate limit") \
    ROW(CHANGE_REFUSED, "refused", "be refused") \
    ROW(CHANGE_LET_IN, "let_in", "be let in") \
    ROW(CHANGE_SIGN_IN, "sign_in", "sign in differently") \
    ROW(CHANGE_ROUTE, "route", "move to another route") \
    ROW(CHANGE_REFUSAL, "refusal", "be refused in another way") \
    ROW(CHANGE_POOL, "pool", "move to another pool") \
    ROW(CHANGE_SPLIT, "split", "be split differently") \
    ROW(CHANGE_ANSWER, "answer", "get another answer") \
    ROW(CHANGE_REDIRECT, "redirect", "be redirected elsewhere") \
    ROW(CHANGE_TARGET, "target", "be rewritten to another target") \
    ROW(CHANGE_BACKEND, "backend", "move to another backend") \
    ROW(CHANGE_UNDECIDED, "undecided", "change in ways that are too many to try")
/* clang-format on */

#define AS_CHANGE_KIND(identifier, name, phrase) identifier,

enum change_kind {
    CHANGE_NONE,
    CHANGE_KINDS(AS_CHANGE_KIND) CHANGE_KIND_COUNT
};

/* What one file does with a request. A text is empty where there is none. The texts that are
 * marked are copies in the request's arena, and the others last as long as the configuration. */
struct handling {
    struct slice listener;
    struct slice route;
    struct slice pool;   /* if the request decides it */
    struct slice reason; /* of a refusal, as in the access log */
    struct slice limit;  /* that refuses the request */
    unsigned status;     /* of the daemon's own answer */
    struct slice action; /* a copy: all that in words, as in "pool app" or "403 denied" */
    struct slice detail; /* a copy: the target, location or backend, where that differs */
};

struct change {
    enum change_kind kind;
    struct handling sides[SIDES];
    struct slice depends_on; /* what the log would need to say to make this certain, or empty */
    bool is_estimate;        /* about so many requests change, but perhaps not this one */
    bool is_connection;
};

bool outcome_is_refusal(const struct offline_outcome *outcome);

/* Only `kind` is set if nothing changes. */
void change_between(struct change *change, struct replayed *replayed,
                    const struct offline_outcome *const outcomes[SIDES]);

/* For a change that was not found by comparing outcomes. */
struct change change_of_listener(const struct replayed *replayed, enum change_kind kind);

/* Whether both belong in one group, leaving aside how certain they are. */
bool changes_are_alike(const struct change *a, const struct change *b);
