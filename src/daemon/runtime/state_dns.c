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
    ARRAY_EACH (record, name->records) {
        text_add_string(out, record->target ? "service" : "address");
        words_add(out, name->text);
        words_add(out, record->target ? record->target : ip_format(&record->ip).string);
        if (record->target)
            text_printf(out, " %u %u %u", record->port, record->priority, record->weight);
        text_add_string(out, "\n");
    }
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

static struct dns_name *name_of(const struct words *words, struct runtime *runtime)
{
    return discovery_want(&runtime->discovery, words->items[0]);
}

void state_restore_source(const struct words *words, void *runtime)
{
    struct dns_name *name = name_of(words, runtime);
    if (name)
        snprintf(name->source, sizeof name->source, "%s", words->items[1]);
}

void state_restore_lone_address(const struct words *words, void *runtime)
{
    struct dns_name *name = name_of(words, runtime);
    struct ip ip;
    if (name && ip_parse(slice_of(words->items[1]), &ip))
        name->last_single_address = ip;
}

/* Resumes the time for which a missing name keeps its old records. That time may be over, so
 * startup waits for the name's lookup. */
void state_restore_missing(const struct words *words, void *runtime)
{
    struct dns_name *name = name_of(words, runtime);
    uint64_t since;
    if (!name || name->records.count == 0 || !slice_to_number(slice_of(words->items[1]), &since))
        return;
    nanos now = clock_wall();
    name->missing_since_wall = MIN((nanos)since, now);
    name->missing_since = clock_now() - (now - name->missing_since_wall);
    name->is_settled = false;
}

void state_forget_name(const struct words *words, void *runtime)
{
    struct dns_name *name = name_of(words, runtime);
    if (!name)
        return;
    records_free(&name->records);
    name->source[0] = '\0';
    name->last_single_address = (struct ip){0};
    name->missing_since = FOREVER;
    name->is_settled = false;
}
