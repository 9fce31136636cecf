#include "cli/watch/view.h"

#include "cli/watch/notices.h"
#include "cli/watch/rates.h"
#include "cli/watch/table.h"

#define MAX_EVENTS 5
#define URGENCY_OF_OVERLOAD 4
#define URGENCY_OF_OUTAGE 5

static size_t count_up(const json_t *pool)
{
    size_t up = 0;
    for (struct watch_entry it = first_entry(json_object_get(pool, "backends")); it.value;
         next_entry(&it))
        up += strcmp(string_at(it.value, "state"), "up") == 0;
    return up;
}

static int worst_urgency(json_t *subjects)
{
    int worst = 0;
    for (struct watch_entry it = first_entry(subjects); it.value; next_entry(&it))
        worst = MAX(worst, urgency_of(it.value));
    return worst;
}

static int urgency_of_pool(const json_t *pool)
{
    if (count_up(pool) == 0)
        return URGENCY_OF_OUTAGE;
    return json_is_true(json_object_get(pool, "shedding"))
               ? URGENCY_OF_OVERLOAD
               : worst_urgency(json_object_get(pool, "backends"));
}

static void put_pool(const struct watch_view *view, const char *name, const json_t *pool,
                     struct text *out)
{
    json_t *backends = json_object_get(pool, "backends");
    size_t up = count_up(pool);
    bool is_shedding = json_is_true(json_object_get(pool, "shedding"));
    view_add_gap(view, out);
    text_add_string(out, up == 0 || is_shedding ? "! pool " : "pool ");
    text_add_printable(out, slice_of(name));
    text_add_string(out, ": ");
    text_add_printable(
        out, slice_of(*string_at(pool, "balance") ? string_at(pool, "balance") : "removed"));
    text_printf(out, ", %zu of %zu up, %.0f queued%s\n", up, json_object_size(backends),
                number_at(pool, "queued"), is_shedding ? ", overloaded" : "");
    table_of_backends(view, backends, out);
}

/* The pools in most trouble come first. */
static void put_pools(const struct watch_view *view, struct text *out)
{
    json_t *pools = json_object_get(view->stats, "pools");
    size_t shown = 0;
    size_t hidden_in_trouble = 0;
    for (int urgency = URGENCY_OF_OUTAGE; urgency >= 0; urgency--) {
        for (struct watch_entry it = first_entry(pools); it.value; next_entry(&it)) {
            if (urgency_of_pool(it.value) != urgency)
                continue;
            if (shown < view->max_pools) {
                put_pool(view, it.name, it.value, out);
                shown++;
            } else {
                hidden_in_trouble += urgency > 0;
            }
        }
    }
    size_t hidden = json_object_size(pools) - shown;
    const char *plural = hidden == 1 ? "" : "s";
    if (hidden_in_trouble > 0)
        text_printf(out, "! and %zu more pool%s, %zu in trouble\n", hidden, plural,
                    hidden_in_trouble);
    else if (hidden > 0)
        text_printf(out, "and %zu more pool%s\n", hidden, plural);
}

static void put_first_detail(const json_t *details, struct text *out)
{
    const char *first = json_string_value(json_array_get(details, 0));
    if (!first)
        return;
    text_add_string(out, " (");
    text_add_printable(out, slice_of(first));
    text_add_string(out, json_array_size(details) > 1 ? ", and more)" : ")");
}

static void put_events(const struct watch_view *view, struct text *out)
{
    const json_t *events = json_object_get(view->stats, "events");
    size_t count = MIN(json_array_size(events), MIN(view->max_rows, MAX_EVENTS));
    for (size_t i = 0; i < count; i++) {
        const json_t *event = json_array_get(events, i);
        text_add_string(out, i == 0 ? "\nRecent changes\n  " : "  ");
        text_add_printable(out, slice_of(string_at(event, "time")));
        text_add_string(out, "  ");
        text_add_printable(out, slice_of(string_at(event, "message")));
        if (strcmp(string_at(event, "level"), "info") == 0) /* an error is among the notices */
            put_first_detail(json_object_get(event, "details"), out);
        text_add_string(out, "\n");
    }
}

void view_render(const struct watch_view *view, struct text *out)
{
    if (view->lost)
        text_printf(out, "! Lost contact with the daemon: %s; still trying\n", view->lost);
    if (!view->stats)
        return;
    notices_render(view, out);
    table_of_failures(view, out);
    view_add_gap(view, out);
    table_of_listeners(view, json_object_get(view->stats, "listeners"), out);
    table_of_routes(view, out);
    put_pools(view, out);
    json_t *limits = json_object_get(view->stats, "limits");
    if (view->is_brief ? worst_urgency(limits) > 0 : json_object_size(limits) > 0) {
        view_add_gap(view, out);
        table_of_limits(view, limits, out);
    }
    if (!view->is_brief)
        put_events(view, out);
}
