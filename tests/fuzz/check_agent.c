/* Fuzzes the reply to an agent check, and to a health check of several steps. */
#include "support/checks.h"

void fuzz(struct slice input, struct arena *arena)
{
    struct check_step steps[] = {
        {.send = SLICE("PING\r\n"), .expect = SLICE("+PONG")},
        {.send = SLICE("INFO\r\n"), .expect = SLICE("role:master")},
        {.send = SLICE("QUIT\r\n")},
    };
    struct health_config health = {.steps = {steps, LENGTH_OF(steps)}};
    judge_however_split(&exchange_check, &health, input, arena);
    struct check_outcome finding = judge_however_split(&agent_check, &health, input, arena);
    HOLDS(finding.agent.percent <= 100 && finding.agent.is_present == finding.passed);
}
