#include "upstream/health/check.h"

#include <stdio.h>

bool check_finish(struct check_outcome *outcome, bool passed, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->reason, sizeof outcome->reason, format, arguments);
    va_end(arguments);
    outcome->passed = passed;
    return true;
}
