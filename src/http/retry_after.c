#include "http/retry_after.h"

#include "http/date.h"

nanos http_retry_after(const struct http_head *response, time_t now, nanos max)
{
    struct slice value = http_head_value(response, "Retry-After");
    uint64_t seconds;
    time_t date;
    if (http_date_parse(value, &date))
        seconds = MAX(0, date - now);
    else if (!slice_to_number(value, &seconds))
        return 0;
    return seconds > (uint64_t)(max / SECOND) ? max : (nanos)seconds * SECOND;
}
