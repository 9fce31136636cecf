#include "upstream/health/check.h"

#include <stdio.h>

#include "base/utf8.h"

bool check_finish(struct check_outcome *outcome, bool passed, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->reason, sizeof outcome->reason, format, arguments);
    va_end(arguments);
    outcome->passed = passed;
    return true;
}

bool check_finish_quoting(struct check_outcome *outcome, bool passed, const char *before,
                          struct slice text, const char *after)
{
    size_t max = sizeof outcome->reason - 1;
    max -= MIN(max, strlen(before) + strlen(after));
    struct text printable = {0};
    text_add_printable(&printable, (struct slice){text.data, MIN(text.length, 2 * max)});
    struct slice quote = {text_string(&printable), MIN(printable.length, max)};
    while (!utf8_is_valid(quote))
        quote.length--;
    check_finish(outcome, passed, "%s%.*s%s", before, SLICE_ARGS(quote), after);
    text_free(&printable);
    return true;
}

bool check_finish_for_role(struct check_outcome *outcome, enum database_role wanted,
                           bool is_replica, const char *reason)
{
    outcome->has_wrong_role = is_replica != (wanted == ROLE_REPLICA);
    return check_finish(outcome, !outcome->has_wrong_role, "%s", reason);
}
