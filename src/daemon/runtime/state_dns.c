#include "daemon/runtime/state_dns.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/runtime/state.h"

static void write_line(struct text *out, const char *kind, const struct dns_name *name,
                       const char *value)
{
    text_add_string(out, kind);
    words_add(out, name->text);
    words_add(out, value);
    text_add_string(out, "\n");
}

void state_write_name(const struct dns_name *name, struct text *out)
{
    if (name->records.count > 0 && name->source[0] != '\0')
        write_line(out, "source", name, name->source);
    if (name->records.count != 1 && ip_is_known(&name->last_single_address))
        write_line(out, "lone", name, ip_format(&name->last_single_address).string);
    if (name->missing_since != FOREVER) {
        char time[24];
        snprintf(time, sizeof time, "%" PRId64, name->missing_since_wall);
        write_line(out, "missing", name, time);
    }
}

static void restore_source(const struct words *words, void *discovery)
{
    struct dns_name *name = discovery_want(discovery, words->items[0]);
    if (name)
        snprintf(name->source, sizeof name->source, "%s", words->items[1]);
}

static void restore_lone_address(const struct words *words, void *discovery)
{
    struct dns_name *name = discovery_want(discovery, words->items[0]);
    struct ip ip;
    if (name && ip_parse(slice_of(words->items[1]), &ip))
        name->last_single_address = ip;
}

/* The hold goes on where it was. It may be over, so the start waits for the name's lookup. */
static void restore_missing(const struct words *words, void *discovery)
{
    struct dns_name *name = discovery_want(discovery, words->items[0]);
    uint64_t since;
    if (!name || name->records.count == 0 || !slice_to_number(slice_of(words->items[1]), &since))
        return;
    nanos now = clock_wall();
    name->missing_since_wall = MIN((nanos)since, now);
    name->missing_since = clock_now() - (now - name->missing_since_wall);
    name->is_settled = false;
}

void state_restore_names(struct discovery *discovery, struct slice state)
{
    state_each(state, "source NAME DOMAIN", restore_source, discovery);
    state_each(state, "lone NAME ADDRESS", restore_lone_address, discovery);
    state_each(state, "missing NAME TIME", restore_missing, discovery);
}
