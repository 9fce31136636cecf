/* Fuzzes the answers of MySQL, PostgreSQL, Redis and Sentinel to a health check. The first byte
 * chooses the check and its settings. */
#include "base/utf8.h"
#include "support/fuzz.h"
#include "upstream/health/check.h"

struct dialogue {
    const struct health_config *health;
    struct check_progress progress;
    struct scram_key scram_key;
    struct check_outcome outcome;
};

/* A TLS handshake succeeds at once, and takes no bytes. */
static bool evaluate(struct dialogue *dialogue, struct slice answer, bool is_final)
{
    static const struct backend_config backend = {.address.host = "db"};
    const struct check_kind *kind = check_kind_of(dialogue->health);
    dialogue->outcome = (struct check_outcome){
        .progress = &dialogue->progress, .backend = &backend, .scram_key = &dialogue->scram_key};
    if (kind->evaluate(dialogue->health, answer, false, &dialogue->outcome))
        return true;
    dialogue->progress.wants_tls = false;
    return kind->evaluate(dialogue->health, answer, is_final, &dialogue->outcome);
}

void fuzz(struct slice input, struct arena *arena)
{
    static const enum health_type types[] = {HEALTH_MYSQL, HEALTH_POSTGRES, HEALTH_REDIS,
                                             HEALTH_SENTINEL};
    if (input.length == 0)
        return;
    unsigned choice = (unsigned char)input.data[0];
    struct slice answer = slice_from(input, 1);
    struct login login = choice & 4 ? (struct login){"user", "password"} : (struct login){0};
    struct health_config health = {.type = types[choice & 3],
                                   .login = login,
                                   .sentinel_login = login,
                                   .role = choice & 8 ? ROLE_PRIMARY : ROLE_ANY,
                                   .uses_starttls = choice & 16};
    struct dialogue whole = {.health = &health};
    HOLDS(evaluate(&whole, answer, true));
    HOLDS(utf8_is_printable(slice_of(whole.outcome.reason)));

    struct dialogue split = {.health = &health};
    struct cutter cutter = cutter_of(answer, arena);
    bool is_decided = false;
    for (struct slice prefix; !is_decided && next_prefix(&cutter, &prefix);)
        is_decided = evaluate(&split, prefix, false);
    HOLDS(is_decided || evaluate(&split, answer, true));
    HOLDS(split.outcome.passed == whole.outcome.passed);
    HOLDS(strcmp(split.outcome.reason, whole.outcome.reason) == 0);
    HOLDS(split.progress.to_send.length == whole.progress.to_send.length); /* parts are random */
    text_free(&whole.progress.to_send);
    text_free(&split.progress.to_send);
}
