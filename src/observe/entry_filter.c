#include "observe/entry_filter.h"

#include <stdio.h>

#include "base/suggest.h"
#include "base/units.h"
#include "observe/end_reason.h"
#include "observe/snapshot.h"

static bool refuse(struct text *error, struct slice value, const char *problem)
{
    text_add_string(error, "'");
    text_add_printable(error, value);
    text_printf(error, "' %s\n", problem);
    return false;
}

/* Adds 503, 5xx or none. */
static bool add_status(struct entry_filter *filter, struct slice text)
{
    uint64_t first = 0;
    bool is_class = text.length == 3 && slice_is_any_case(slice_from(text, 1), "xx");
    if (!slice_is(text, "none") &&
        !(text.length == 3 && text.data[0] != '0' &&
          slice_to_number((struct slice){text.data, is_class ? 1 : 3}, &first)))
        return false;
    unsigned count = is_class ? 100 : 1;
    for (unsigned i = 0; i < count; i++)
        filter->statuses[first * count + i] = true;
    return true;
}

static bool add_statuses(struct entry_filter *filter, struct slice list, struct text *error)
{
    filter->has_statuses = true;
    while (list.length > 0) {
        struct slice item = slice_trim(slice_split(&list, ','));
        if (!add_status(filter, item))
            return refuse(error, item, "is not a status; write one such as 503, 5xx or 429,5xx");
    }
    return true;
}

/* `name` ends in NUL. */
static bool set_reason(struct entry_filter *filter, struct slice name, struct text *error)
{
    struct suggestion suggestion = {.typed = name.data};
    filter->reason = name;
    for (enum end_reason reason = NOT_ENDED + 1; reason < END_REASON_COUNT; reason++) {
        if (slice_is(name, end_reason_name(reason)))
            return true;
        suggestion_offer(&suggestion, end_reason_name(reason));
    }
    char problem[96] = "is not a reason; evenkeel(8) lists them as causes";
    if (suggestion.best)
        snprintf(problem, sizeof problem, "is not a reason; did you mean '%s'?", suggestion.best);
    return refuse(error, name, problem);
}

static struct slice *name_field(struct entry_filter *filter, struct slice key)
{
    return slice_is(key, "listener")  ? &filter->listener
           : slice_is(key, "route")   ? &filter->route
           : slice_is(key, "pool")    ? &filter->pool
           : slice_is(key, "backend") ? &filter->backend
                                      : NULL;
}

bool entry_filter_add(struct entry_filter *filter, const char *condition, struct text *error)
{
    struct slice value = slice_of(condition);
    struct slice key = slice_split(&value, '=');
    struct slice *name = name_field(filter, key);
    if (value.length == 0)
        return refuse(error, key, "needs a value");
    if (name) {
        *name = value;
        return true;
    }
    if (slice_is(key, "status"))
        return add_statuses(filter, value, error);
    if (slice_is(key, "reason"))
        return set_reason(filter, value, error);
    if (slice_is(key, "slower"))
        return duration_parse(value, &filter->min_duration) ||
               refuse(error, value, "is not a duration; write one such as 500ms or 2s");
    if (!slice_is(key, "client"))
        return refuse(error, key,
                      "is not a condition; there are listener, route, pool, backend, status, "
                      "reason, client and slower");
    filter->has_client = true;
    return network_parse(value, &filter->client) ||
           refuse(error, value, "is not an address or a network, such as 10.1.2.3 or 10.0.0.0/8");
}

static bool is_wanted(struct slice wanted, struct slice name)
{
    return wanted.length == 0 || slice_equal(wanted, name);
}

/* A nested route is named OUTER.INNER. */
static bool is_wanted_route(const struct entry_filter *filter, struct slice name)
{
    struct slice wanted = filter->route;
    if (name.length == 0)
        name = slice_of(NO_ROUTE);
    if (filter->has_inner_routes && name.length > wanted.length && name.data[wanted.length] == '.')
        name.length = wanted.length;
    return is_wanted(wanted, name);
}

static bool has_tried(const struct entry_filter *filter, const struct log_entry *entry)
{
    ARRAY_EACH (try, entry->tries) {
        if (is_wanted(filter->pool, try->pool) && is_wanted(filter->backend, try->backend))
            return true;
    }
    return is_wanted(filter->pool, entry->pool) && is_wanted(filter->backend, entry->backend);
}

bool entry_filter_accepts(const struct entry_filter *filter, const struct log_entry *entry)
{
    const struct log_entry_numbers *numbers = &entry->numbers;
    const network_set clients = {(struct network *)&filter->client, 1};
    return (!filter->has_statuses ||
            (numbers->status < STATUS_COUNT && filter->statuses[numbers->status])) &&
           numbers->until_end >= filter->min_duration &&
           (!filter->has_client || networks_contain(&clients, &numbers->client)) &&
           is_wanted(filter->listener, entry->listener) && is_wanted_route(filter, entry->route) &&
           is_wanted(filter->reason, entry->reason) && has_tried(filter, entry);
}
