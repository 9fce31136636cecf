#include "upstream/discovery/name_update.h"

#include <stdio.h>

#include "base/events.h"
#include "base/units.h"

#define MAX_RETRY_DELAY (4 * SECOND)

static nanos retry_delay(struct dns_name *name)
{
    name->failures++;
    return MIN(name->failures * SECOND / 2, MAX_RETRY_DELAY);
}

static nanos refresh_delay(struct dns_name *name, bool is_incomplete)
{
    nanos pause = name->lookup.ttl * SECOND;
    if (is_incomplete) {
        nanos sooner = retry_delay(name);
        pause = MIN(pause, sooner);
    } else {
        name->failures = 0;
    }
    return MIN(MAX(pause, name->discovery->min_ttl), name->discovery->max_ttl);
}

static void replace_records(struct dns_name *name, record_list records)
{
    if (name->records.count == 1)
        name->last_single_address = name->records.items[0].ip;
    name->discovery->has_changes |= !records_equal(&name->records, &records);
    records_free(&name->records);
    name->records = records;
    name->missing_since = FOREVER;
}

static void record_error(struct dns_name *name, const char *error)
{
    name->discovery->has_changes |= name->error[0] == '\0' && name->records.count == 0;
    snprintf(name->error, sizeof name->error, "%s", error);
    name->due_at = clock_now() + retry_delay(name);
}

void dns_name_set_failure(struct dns_name *name, const char *error)
{
    if (name->error[0] == '\0')
        log_event(LOG_WARNING, ABOUT(EVENT_DNS, name->text), "cannot resolve %s: %s; %s",
                  name->text, error,
                  name->records.count > 0 ? "keeping the last good answer"
                                          : "it gets no traffic until it does");
    record_error(name, error);
}

void dns_name_set_missing(struct dns_name *name, const char *error)
{
    if (name->records.count == 0) {
        dns_name_set_failure(name, error);
        return;
    }
    nanos now = clock_now();
    nanos hold = name->discovery->hold;
    if (name->missing_since == FOREVER) {
        name->missing_since = now;
        name->missing_since_wall = clock_wall();
        if (hold > 0)
            log_event(LOG_WARNING, ABOUT(EVENT_DNS, name->text),
                      "cannot resolve %s: %s; keeping the last good answer for %s", name->text,
                      error, duration_format(hold).string);
    }
    record_error(name, error);
    nanos held_until = deadline_after(name->missing_since, hold);
    if (now < held_until) {
        name->due_at = MIN(name->due_at, held_until);
        return;
    }
    log_event(LOG_WARNING, ABOUT(EVENT_DNS, name->text),
              "dropped the last answer for %s, since dns.hold is over: %s", name->text, error);
    replace_records(name, (record_list){0});
}

static bool have_one_in_common(const record_list *a, const record_list *b)
{
    ARRAY_EACH (left, *a) {
        ARRAY_EACH (right, *b) {
            if (memcmp(&left->ip, &right->ip, sizeof left->ip) == 0)
                return true;
        }
    }
    return false;
}

/* An answer with several addresses cannot be used, but it does say whether the name still has the
 * address in use. */
static void refuse_ambiguous(struct dns_name *name)
{
    const char *error = "it has several addresses, and its picker depends on their order";
    name->is_ambiguous = true;
    if (have_one_in_common(&name->records, &name->lookup.found)) {
        name->missing_since = FOREVER;
        dns_name_set_failure(name, error);
    } else {
        dns_name_set_missing(name, error);
    }
}

void dns_name_set_answer(struct dns_name *name, const char *source, bool is_incomplete)
{
    record_list *found = &name->lookup.found;
    records_sort(found);
    if (name->must_be_single && !records_are_one_machine(found)) {
        refuse_ambiguous(name);
        return;
    }
    bool has_changed = !records_equal(&name->records, found);
    if (name->error[0] != '\0' || (has_changed && name->is_settled))
        log_event(LOG_INFO, ABOUT(EVENT_DNS, name->text), "%s %s %zu record%s", name->text,
                  has_changed ? "now resolves to" : "resolves again, to the same", found->count,
                  found->count == 1 ? "" : "s");
    log_line(LOG_DEBUG, "%s has %zu records, for %ds", name->text, found->count, name->lookup.ttl);
    replace_records(name, *found);
    *found = (record_list){0};
    snprintf(name->source, sizeof name->source, "%s", source);
    name->error[0] = '\0';
    name->due_at = clock_now() + refresh_delay(name, is_incomplete);
    ARRAY_EACH (record, name->records) {
        if (record->target)
            discovery_want(name->discovery, record->target);
    }
}
