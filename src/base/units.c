#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/macros.h"

#define MAX_PARSED_DURATION (3650 * DAY)
#define MAX_DENOMINATOR 1000000

static const struct {
    const char *name;
    nanos length;
} units[] = {
    {"d", DAY},          {"h", HOUR},         {"m", MINUTE}, {"s", SECOND},
    {"ms", MILLISECOND}, {"us", MICROSECOND}, {"ns", 1},
};

static struct slice take_while(struct slice *rest, int (*belongs)(int))
{
    struct slice taken = {rest->data, 0};
    while (taken.length < rest->length && belongs((unsigned char)rest->data[taken.length]))
        taken.length++;
    *rest = slice_from(*rest, taken.length);
    return taken;
}

static nanos unit_named(struct slice name)
{
    for (size_t i = 0; i < LENGTH_OF(units); i++) {
        if (slice_is(name, units[i].name))
            return units[i].length;
    }
    return 0;
}

static bool parse_decimal(struct slice *rest, double *number)
{
    uint64_t whole = 0;
    uint64_t fraction = 0;
    if (!slice_to_number(take_while(rest, isdigit), &whole))
        return false;
    *number = (double)whole;
    if (!slice_starts_with(*rest, "."))
        return true;
    *rest = slice_from(*rest, 1);
    struct slice digits = take_while(rest, isdigit);
    if (!slice_to_number(digits, &fraction))
        return false;
    *number += (double)fraction / pow(10, (double)digits.length);
    return true;
}

bool duration_parse(struct slice text, nanos *duration)
{
    nanos total = 0;
    do {
        double number;
        if (!parse_decimal(&text, &number))
            return false;
        take_while(&text, isblank);
        nanos unit = unit_named(take_while(&text, isalpha));
        if (unit == 0)
            return false;
        take_while(&text, isblank);
        total += llround(fmin(number * (double)unit, MAX_PARSED_DURATION));
        total = MIN(total, MAX_PARSED_DURATION);
    } while (text.length > 0);
    *duration = total;
    return true;
}

struct duration_text duration_format(nanos duration)
{
    if (duration == FOREVER)
        return (struct duration_text){"off"};
    struct duration_text text = {"0s"};
    size_t length = 0;
    for (size_t i = 0; i < LENGTH_OF(units); i++) {
        if (duration < units[i].length)
            continue;
        length += snprintf(text.string + length, sizeof text.string - length, "%" PRId64 "%s",
                           duration / units[i].length, units[i].name);
        duration %= units[i].length;
    }
    return text;
}

bool rate_parse(struct slice text, struct rate *rate)
{
    if (!slice_to_number(slice_trim(slice_split(&text, '/')), &rate->count))
        return false;
    text = slice_trim(text);
    rate->period = unit_named(text);
    return rate->period > 0 || duration_parse(text, &rate->period);
}

static double size_unit_named(struct slice name)
{
    static const char *const names[] = {"B", "kB", "KiB", "MB", "MiB", "GB", "GiB", "TB", "TiB"};
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        size_t power = (i + 1) / 2;
        if (slice_is_any_case(name, names[i]))
            return pow(i % 2 ? 1000 : 1024, (double)power);
    }
    return name.length == 0;
}

bool size_parse(struct slice text, uint64_t *size)
{
    double number;
    if (!parse_decimal(&text, &number))
        return false;
    double unit = size_unit_named(slice_trim(text));
    *size = llround(fmin(number * unit, 1e18));
    return unit > 1 || (unit == 1 && number == floor(number));
}

bool fraction_parse(struct slice text, struct fraction *fraction)
{
    double part;
    if (!parse_decimal(&text, &part))
        return false;
    text = slice_trim(text);
    uint64_t whole = 100;
    if (slice_is(text, "%")) {
        for (; fabs(part - round(part)) > 1e-6 && whole < MAX_DENOMINATOR; whole *= 10)
            part *= 10;
    } else if (!slice_starts_with(text, "/") ||
               !slice_to_number(slice_trim(slice_from(text, 1)), &whole)) {
        return false;
    }
    if (fabs(part - round(part)) > 1e-6 || whole < 1 || whole > MAX_DENOMINATOR ||
        part > (double)whole)
        return false;
    *fraction = (struct fraction){lround(part), whole};
    return true;
}
