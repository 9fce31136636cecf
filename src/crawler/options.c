/* Parses the flags of `cache warm` into the crawl's settings. */
#include "base/units.h"
#include "crawler/crawl.h"
#include "http/syntax.h"

#define MAX_DEPTH 1000
#define MAX_PAGES 10000000

static const char *value_or(const struct invocation *invocation, const char *flag,
                            const char *fallback)
{
    const char *value = flag_value(invocation, flag);
    return value ? value : fallback;
}

static bool read_count(const struct invocation *invocation, const char *flag, unsigned min,
                       unsigned max, uint64_t *count)
{
    const char *text = flag_value(invocation, flag);
    if (!text || (slice_to_number(slice_of(text), count) && *count >= min && *count <= max))
        return true;
    usage_error(invocation->command, "--%s takes a number from %u to %u, not '%s'", flag, min, max,
                text);
    return false;
}

static bool read_rate(const struct invocation *invocation, nanos *interval)
{
    const char *text = value_or(invocation, "rate", "50/s");
    struct rate rate;
    if (strcmp(text, "off") == 0)
        return true;
    if (rate_parse(slice_of(text), &rate) && rate.count > 0 && rate.period > 0) {
        *interval = rate.period / (nanos)rate.count;
        return true;
    }
    usage_error(invocation->command, "--rate takes a rate such as 10/s or 600/m, or off, not '%s'",
                text);
    return false;
}

static bool read_timeout(const struct invocation *invocation, nanos *timeout)
{
    const char *text = value_or(invocation, "timeout", "60s");
    *timeout = FOREVER;
    if (strcmp(text, "off") == 0 || (duration_parse(slice_of(text), timeout) && *timeout > 0))
        return true;
    usage_error(invocation->command, "--timeout takes a time such as 30s, or off, not '%s'", text);
    return false;
}

static bool read_encodings(struct crawl *crawl, const struct invocation *invocation)
{
    ARRAY_EACH (given, invocation->flags) {
        if (strcmp(given->flag->name, "encoding") != 0)
            continue;
        if (crawl->encodings.count == MAX_ENCODINGS ||
            http_value_length(slice_of(given->value)) != strlen(given->value)) {
            usage_error(invocation->command,
                        "--encoding takes a list such as 'gzip, br', up to %d times",
                        MAX_ENCODINGS);
            return false;
        }
        crawl->encodings.items[crawl->encodings.count++] = given->value;
    }
    if (crawl->encodings.count == 0) {
        /* The first value is what browsers send, and the second is what most libraries send. */
        crawl->encodings.items[crawl->encodings.count++] = "gzip, deflate, br, zstd";
        crawl->encodings.items[crawl->encodings.count++] = "gzip";
    }
    return true;
}

bool crawl_read_options(struct crawl *crawl, const struct invocation *invocation)
{
    uint64_t depth = 3;
    uint64_t pages = 100000;
    bool ok = read_count(invocation, "depth", 0, MAX_DEPTH, &depth) &&
              read_count(invocation, "max-pages", 1, MAX_PAGES, &pages) &&
              read_rate(invocation, &crawl->fetcher.interval) &&
              read_timeout(invocation, &crawl->fetcher.timeout) &&
              read_encodings(crawl, invocation);
    crawl->depth = depth;
    crawl->max_pages = pages;
    crawl->index_path = flag_value(invocation, "index");
    crawl->fetcher.cache = invocation->operands.count > 1 ? invocation->operands.items[1] : NULL;
    return ok;
}
