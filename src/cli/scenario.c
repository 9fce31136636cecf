#include "cli/scenario.h"

#include <math.h>
#include <stdlib.h>

struct flag_parser {
    const struct invocation *invocation;
    bool is_valid;
};

static double number_in(struct flag_parser *parser, const char *flag, const char *text, double min,
                        double max)
{
    char *end;
    double number = strtod(text, &end);
    if (strcmp(end, "%") == 0)
        number /= 100;
    else if (*end != '\0' || end == text)
        number = NAN;
    if (number >= min && number <= max)
        return number;
    usage_error(parser->invocation->command, "--%s takes a number from %g to %g, not '%s'", flag,
                min, max, text);
    parser->is_valid = false;
    return min;
}

static double number_of(struct flag_parser *parser, const char *flag, double fallback, double min,
                        double max)
{
    const char *text = flag_value(parser->invocation, flag);
    return text ? number_in(parser, flag, text, min, max) : fallback;
}

static nanos duration_of(struct flag_parser *parser, const char *flag, nanos fallback, nanos min)
{
    const char *text = flag_value(parser->invocation, flag);
    nanos duration = fallback;
    if (text &&
        (!duration_parse(slice_of(text), &duration) || duration < min || duration > MINUTE)) {
        usage_error(parser->invocation->command, "--%s takes a time from %s to 1m, not '%s'", flag,
                    duration_format(min).string, text);
        parser->is_valid = false;
    }
    return duration;
}

/* The selector of --slow, --failing or --frozen is a backend's name, or else a count of backends
 * from the start of the list. */
static bool selects_backend(struct slice selector, const struct pool_config *pool, size_t index)
{
    uint64_t count;
    if (slice_is(selector, pool->backends.items[index].section.name))
        return true;
    if (!slice_to_number(selector, &count) || index >= count)
        return false;
    ARRAY_EACH (backend, pool->backends) {
        if (slice_is(selector, backend->section.name))
            return false;
    }
    return true;
}

static void read_backend_flag(struct flag_parser *parser, const struct given_flag *given,
                              const struct pool_config *pool, struct backend_scenario *backends)
{
    const char *flag = given->flag->name;
    const char *equals = strrchr(given->value, '=');
    struct slice selector = equals ? slice_between(given->value, equals) : slice_of(given->value);
    bool is_slow = strcmp(flag, "slow") == 0;
    bool is_frozen = strcmp(flag, "frozen") == 0;
    double amount = 0;
    if (is_frozen)
        selector = slice_of(given->value);
    else if (is_slow)
        amount = number_in(parser, flag, equals ? equals + 1 : "10", 0.01, 1000);
    else
        amount = number_in(parser, flag, equals ? equals + 1 : "1", 0, 1);

    bool is_found = slice_is(selector, "0");
    for (size_t i = 0; i < pool->backends.count; i++) {
        if (!selects_backend(selector, pool, i))
            continue;
        if (is_frozen)
            backends[i].freezes = true;
        else
            *(is_slow ? &backends[i].slowness : &backends[i].failure_rate) = amount;
        is_found = true;
    }
    if (!is_found)
        usage_error(parser->invocation->command,
                    "--%s takes a backend's name or a count, not '%.*s'", flag,
                    SLICE_ARGS(selector));
    parser->is_valid &= is_found;
}

bool simulate_options_read(const struct invocation *invocation, const struct pool_config *pool,
                           struct backend_scenario *backends, struct simulate_options *options)
{
    struct flag_parser parser = {invocation, true};
    const char *spread = flag_value(invocation, "spread");
    bool is_exponential = spread && strcmp(spread, "exponential") == 0;
    bool is_bad_day = flag_value(invocation, "surge") || flag_value(invocation, "frozen");
    options->balancers = (size_t)number_of(&parser, "balancers", 1, 1, 1000);
    options->scenario = (struct scenario){
        .requests = (size_t)number_of(&parser, "requests", 100000, 100, 5000000),
        .utilisation = number_of(&parser, "utilisation", 0.7, 0.01, 2),
        .surge = number_of(&parser, "surge", 0, 0.01, 100),
        .surge_time = duration_of(&parser, "surge-time", 10 * SECOND, MILLISECOND),
        .patience = duration_of(&parser, "patience", is_bad_day ? SECOND : FOREVER, MILLISECOND),
        .high_priority = number_of(&parser, "high-priority", 0, 0, 1),
        .slots = (unsigned)number_of(&parser, "slots", 4, 1, 1000),
        .service_time = duration_of(&parser, "service-time", 10 * MILLISECOND, MILLISECOND),
        .spread = is_exponential ? -1 : number_of(&parser, "spread", 0.5, 0, 3),
        .report_delay = duration_of(&parser, "report-delay", FOREVER, MILLISECOND),
        .skew = number_of(&parser, "skew", 0, 0, 3),
        .seed = (uint64_t)number_of(&parser, "seed", 1, 0, 1e15),
        .backends = backends,
    };
    for (size_t i = 0; i < pool->backends.count; i++)
        backends[i] = (struct backend_scenario){.slowness = 1};
    ARRAY_EACH (given, invocation->flags) {
        struct slice name = slice_of(given->flag->name);
        if (slice_is(name, "slow") || slice_is(name, "failing") || slice_is(name, "frozen"))
            read_backend_flag(&parser, given, pool, backends);
    }
    return parser.is_valid;
}
