/* Fuzzes the response to an HTTP health check, and each form of load report in it. */
#include "support/checks.h"

void fuzz(struct slice input, struct arena *arena)
{
    struct health_config health = take_http_health(&input);
    judge_response_however_split(&health, input, arena);
}
