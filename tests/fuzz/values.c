/* Fuzzes the parsers of dates, durations, rates, sizes, fractions, addresses and gRPC timeouts. */
#include "base/address.h"
#include "base/units.h"
#include "http/date.h"
#include "http/grpc.h"
#include "support/fuzz.h"

static void check_times(struct slice input)
{
    time_t when;
    time_t when_again;
    if (http_date_parse(input, &when) && when >= 0)
        HOLDS(http_date_parse(slice_of(http_date_format(when).string), &when_again) &&
              when_again == when);

    nanos duration;
    nanos duration_again;
    if (duration_parse(input, &duration) && duration != FOREVER)
        HOLDS(duration >= 0 &&
              duration_parse(slice_of(duration_format(duration).string), &duration_again) &&
              duration_again == duration);

    nanos timeout = grpc_timeout_parse(input);
    if (timeout != FOREVER && timeout > 0)
        HOLDS(grpc_timeout_parse(slice_of(grpc_timeout_format(timeout).string)) >= timeout);
}

void fuzz(struct slice input, struct arena *arena)
{
    check_times(input);
    struct rate rate;
    struct fraction share;
    uint64_t size;
    HOLDS(!rate_parse(input, &rate) || rate.period >= 0);
    HOLDS(!fraction_parse(input, &share) || (share.whole > 0 && share.part <= share.whole));
    HOLDS(!size_parse(input, &size) || size <= INT64_MAX);

    struct ip ip;
    struct ip again;
    if (ip_parse(input, &ip) && ip_is_known(&ip))
        HOLDS(ip_parse(slice_of(ip_format(&ip).string), &again) &&
              IN6_ARE_ADDR_EQUAL(&ip.bits, &again.bits));

    struct text *printable = new_text(arena);
    text_add_printable(printable, input);
    for (size_t i = 0; i < printable->length; i++)
        HOLDS((unsigned char)printable->data[i] >= ' ');
}
