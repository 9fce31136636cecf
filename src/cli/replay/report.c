/* Writes what a replay has found, as text or as JSON. */
#include <inttypes.h>

#include "cli/replay/findings.h"

#include "observe/snapshot.h"

#define MAX_SHOWN_GROUPS 40
#define AS_ROW(identifier, name, phrase) [identifier] = {name, phrase},

static const struct {
    const char *name;
    const char *phrase;
} kinds[CHANGE_KIND_COUNT] = {CHANGE_KINDS(AS_ROW)};

struct totals {
    uint64_t changed;
    uint64_t refused; /* of those that change */
    uint64_t possible;
};

static void add_to_totals(struct totals *totals, const struct group *group)
{
    enum change_kind kind = group->change.kind;
    if (group->change.depends_on.length > 0) {
        totals->possible += group->count;
        return;
    }
    totals->changed += group->count;
    if (kind == CHANGE_NO_LISTENER || kind == CHANGE_LIMITED || kind == CHANGE_REFUSED)
        totals->refused += group->count;
}

static struct totals totals_of(const struct findings *findings)
{
    struct totals totals = {0};
    ARRAY_EACH (group, findings->groups)
        add_to_totals(&totals, *group);
    totals.possible -= findings->counted_twice;
    return totals;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void add_named(struct text *out, const char *before, struct slice name)
{
    text_add_string(out, before);
    text_add_printable(out, name);
}

static struct slice route_name(const struct handling *handling)
{
    return handling->route.length > 0 ? handling->route : slice_of(NO_ROUTE);
}

static void write_summary(const struct group *group, struct text *out)
{
    const struct change *change = &group->change;
    const struct handling *old = &change->sides[OLD];
    const struct handling *new = &change->sides[NEW];
    bool is_possible = change->depends_on.length > 0;
    text_printf(out, "%s%" PRIu64 " %s%s ", change->is_estimate && !is_possible ? "about " : "",
                group->count, change->is_connection ? "connection" : "request",
                plural(group->count));

    bool has_sides = old->listener.length > 0;
    if (has_sides && (change->kind == CHANGE_ROUTE || change->kind == CHANGE_POOL)) {
        bool is_route = change->kind == CHANGE_ROUTE;
        text_add_string(out, is_possible ? "may move" : group->count == 1 ? "moves" : "move");
        add_named(out, is_route ? " from route " : " from pool ",
                  is_route ? route_name(old) : old->pool);
        add_named(out,
                  is_route && slice_equal(old->route, new->route) ? " to another route " : " to ",
                  is_route ? route_name(new) : new->pool);
    } else {
        text_printf(out, "%s %s", is_possible ? "may" : "would", kinds[change->kind].phrase);
    }
    if (has_sides && change->kind == CHANGE_NO_LISTENER) {
        add_named(out, ": ", old->listener);
        text_add_string(out, " is gone");
    } else if (has_sides && (change->kind == CHANGE_LIMITED || change->kind == CHANGE_REFUSED)) {
        add_named(out, ": ", new->action);
    } else if (has_sides && change->kind == CHANGE_LET_IN) {
        add_named(out, ", in place of ", old->action);
    } else if (has_sides && change->kind == CHANGE_SIGN_IN) {
        add_named(out, ": ", new->action);
        add_named(out, ", in place of ", old->action);
    } else if (has_sides && change->kind == CHANGE_BACKEND) {
        add_named(out, " of pool ", new->pool);
    }
    if (!has_sides)
        text_add_string(out, ", in groups that are too many to list");
    if (is_possible)
        add_named(out, "; that depends on ", change->depends_on);
}

static void write_position(struct log_position position, struct text *out)
{
    text_printf(out, "line %" PRIu64, position.line);
    if (position.file)
        add_named(out, " of ", slice_of(position.file));
}

static void write_handling(const char *label, const struct handling *handling, struct text *out)
{
    text_printf(out, "    %s: ", label);
    add_named(out, "listener ", handling->listener);
    add_named(out, ", route ", route_name(handling));
    add_named(out, ", ", handling->action);
    text_add_string(out, "\n");
}

static void write_example(const struct example *example, struct text *out)
{
    text_add_string(out, "    ");
    write_position(example->position, out);
    text_add_string(out, ":");
    if (example->method.length > 0) {
        add_named(out, " ", example->method);
        add_named(out, " ", slice_starts_with(example->target, "/") ? example->host : slice_of(""));
        text_add_printable(out, example->target);
    }
    if (ip_is_known(&example->client))
        text_printf(out, " from %s", ip_format(&example->client).string);
    text_add_string(out, "\n");
    if (example->details[OLD].length + example->details[NEW].length == 0)
        return;
    for (enum side side = OLD; side < SIDES; side++)
        add_named(out, side == OLD ? "        " : " -> ",
                  example->details[side].length > 0 ? example->details[side] : slice_of("-"));
    text_add_string(out, "\n");
}

static void write_group(const struct group *group, struct text *out)
{
    text_add_string(out, "\n");
    write_summary(group, out);
    text_add_string(out, "\n");
    if (group->change.sides[OLD].action.length > 0) {
        write_handling("old", &group->change.sides[OLD], out);
        write_handling("new", &group->change.sides[NEW], out);
    }
    for (size_t i = 0; i < group->example_count; i++)
        write_example(&group->examples[i], out);
}

/* Writes the groups that depend on what the log lacks, or the others. */
static void write_groups(const struct findings *findings, bool are_possible, struct text *out)
{
    size_t count = 0;
    struct totals rest = {0};
    ARRAY_EACH (group, findings->groups) {
        if (((*group)->change.depends_on.length > 0) != are_possible)
            continue;
        if (count++ < MAX_SHOWN_GROUPS)
            write_group(*group, out);
        else
            add_to_totals(&rest, *group);
    }
    if (count <= MAX_SHOWN_GROUPS)
        return;
    count -= MAX_SHOWN_GROUPS;
    text_printf(out, "\nand %" PRIu64 " more in %zu smaller group%s", rest.changed + rest.possible,
                count, plural(count));
    if (rest.refused > 0)
        text_printf(out, ", of which %" PRIu64 " would be refused", rest.refused);
    text_add_string(out, "; --json lists them\n");
}

static void write_note(const struct note *note, struct text *out)
{
    static const char *const labels[] = {"assumed: ", "note: ", "not replayed: ", "unreadable: "};
    text_add_string(out, labels[note->kind]);
    if (note->count > 0) {
        text_printf(out, "%" PRIu64 " line%s (%s", note->count, plural(note->count),
                    note->count > 1 ? "first " : "");
        write_position(note->first, out);
        text_add_string(out, "): ");
    }
    text_add_printable(out, note->text);
    text_add_string(out, "\n");
}

void findings_as_text(const struct findings *findings, struct text *out)
{
    struct totals totals = totals_of(findings);
    text_printf(out, "of %" PRIu64 " logged request%s, ", findings->replayed,
                plural(findings->replayed));
    if (totals.changed > 0)
        text_printf(out, "%" PRIu64 " would change", totals.changed);
    else
        text_add_string(out, totals.possible > 0 ? "none is sure to change" : "none would change");
    if (totals.refused > 0)
        text_printf(out, " (%" PRIu64 " newly refused)", totals.refused);
    if (totals.possible > 0)
        text_printf(out, "; for %" PRIu64 " the log cannot tell", totals.possible);
    text_add_string(out, "\n");

    ARRAY_EACH (note, findings->notes) {
        if (note->kind == NOTE_ASSUMED)
            write_note(note, out);
    }
    write_groups(findings, false, out);
    write_groups(findings, true, out);
    const char *gap = "\n";
    for (enum note_kind kind = NOTE_UNKNOWN; kind <= NOTE_UNREADABLE; kind++) {
        ARRAY_EACH (note, findings->notes) {
            if (note->kind != kind)
                continue;
            text_add_string(out, gap);
            gap = "";
            write_note(note, out);
        }
    }
}

/* JSON. */

static void put_position(struct json_writer *json, struct log_position position)
{
    json_put_string(json, "file", position.file);
    json_put_count_if_any(json, "line", position.line);
}

static void put_handling(struct json_writer *json, const char *key, const struct handling *handling)
{
    json_open(json, key, '{');
    json_put_slice_if_any(json, "listener", handling->listener);
    json_put_slice_if_any(json, "route", handling->route);
    json_put_slice_if_any(json, "action", handling->action);
    json_put_slice_if_any(json, "pool", handling->pool);
    json_put_count_if_any(json, "status", handling->status);
    json_put_slice_if_any(json, "reason", handling->reason);
    json_put_slice_if_any(json, "limit", handling->limit);
    json_close(json, '}');
}

static void put_example(struct json_writer *json, const struct example *example)
{
    json_open(json, NULL, '{');
    put_position(json, example->position);
    json_put_slice_if_any(
        json, "client",
        slice_of(ip_is_known(&example->client) ? ip_format(&example->client).string : ""));
    json_put_slice_if_any(json, "method", example->method);
    json_put_slice_if_any(json, "host", example->host);
    json_put_slice_if_any(json, "target", example->target);
    json_put_slice_if_any(json, "old", example->details[OLD]);
    json_put_slice_if_any(json, "new", example->details[NEW]);
    json_close(json, '}');
}

static void put_group(struct json_writer *json, const struct group *group)
{
    struct text summary = {0};
    write_summary(group, &summary);
    json_open(json, NULL, '{');
    json_put_string(json, "kind", kinds[group->change.kind].name);
    json_put_count(json, "count", group->count);
    json_put_string(json, "summary", text_string(&summary));
    json_put_slice_if_any(json, "depends_on", group->change.depends_on);
    json_put_flag(json, "estimate", group->change.is_estimate);
    put_handling(json, "old", &group->change.sides[OLD]);
    put_handling(json, "new", &group->change.sides[NEW]);
    json_open(json, "examples", '[');
    for (size_t i = 0; i < group->example_count; i++)
        put_example(json, &group->examples[i]);
    json_close(json, ']');
    json_close(json, '}');
    json->out->failed |= summary.failed;
    text_free(&summary);
}

void findings_as_json(const struct findings *findings, const char *key, struct json_writer *json)
{
    static const char *const note_kinds[] = {"assumed", "note", "not_replayed", "unreadable"};
    struct totals totals = totals_of(findings);
    json_open(json, key, '{');
    json_put_count(json, "replayed", findings->replayed);
    json_put_count(json, "changed", totals.changed);
    json_put_count(json, "refused", totals.refused);
    json_put_count(json, "uncertain", totals.possible);
    json_open(json, "groups", '[');
    ARRAY_EACH (group, findings->groups)
        put_group(json, *group);
    json_close(json, ']');
    json_open(json, "notes", '[');
    ARRAY_EACH (note, findings->notes) {
        json_open(json, NULL, '{');
        json_put_string(json, "kind", note_kinds[note->kind]);
        json_put_slice(json, "text", note->text);
        json_put_count_if_any(json, "count", note->count);
        put_position(json, note->first);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}
