/* The program never leaves the C locale, so the names are English. */
#include "http/date.h"

#include "base/macros.h"

#define PREFERRED_FORM "%a, %d %b %Y %H:%M:%S GMT"

struct http_date http_date_format(time_t when)
{
    static _Thread_local struct http_date last;
    static _Thread_local time_t last_when = -1;
    struct tm utc;
    if (when != last_when && gmtime_r(&when, &utc) &&
        strftime(last.string, sizeof last.string, PREFERRED_FORM, &utc) > 0)
        last_when = when;
    return when == last_when ? last : (struct http_date){""};
}

/* strptime accepts missing digits and extra spaces, so the date is formatted again and compared. */
static bool parse_as(const char *text, const char *form, time_t *when)
{
    struct tm parts = {0};
    char again[40];
    const char *end = strptime(text, form, &parts);
    if (!end || *end != '\0')
        return false;
    strftime(again, sizeof again, form, &parts); /* NOLINT(clang-diagnostic-format-nonliteral) */
    *when = timegm(&parts);
    return strcasecmp(again, text) == 0;
}

bool http_date_parse(struct slice text, time_t *when)
{
    static const char *const forms[] = {PREFERRED_FORM, "%A, %d-%b-%y %H:%M:%S GMT",
                                        "%a %b %e %H:%M:%S %Y"};
    char copy[40];
    if (text.length == 0 || text.length >= sizeof copy)
        return false;
    *(char *)mempcpy(copy, text.data, text.length) = '\0';
    for (size_t i = 0; i < LENGTH_OF(forms); i++) {
        if (parse_as(copy, forms[i], when))
            return true;
    }
    return false;
}
