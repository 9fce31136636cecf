#include "config/counter_code.h"

bool counter_code_parse(struct slice code, uint64_t *number)
{
    static const char digits[] = CODE_DIGITS;
    if (code.length == 0 || code.length > MAX_COUNTER_CODE_LENGTH ||
        (code.length > 1 && code.data[0] == '0'))
        return false;
    *number = 0;
    for (size_t i = 0; i < code.length; i++) {
        const char *digit = strchr(digits, code.data[i]);
        if (!digit || *digit == '\0')
            return false;
        *number = *number * CODE_BASE + (digit - digits);
    }
    return true;
}
