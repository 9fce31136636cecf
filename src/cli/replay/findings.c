#include "cli/replay/findings.h"

#include <stdlib.h>

#define MAX_GROUPS 5000
#define SPARE_GROUPS (8 * CHANGE_KIND_COUNT) /* for all the rest, by kind and certainty */
#define MAX_NOTES 200
#define SPARE_NOTES (LINE_KIND_COUNT + 1)
#define MAX_EXAMPLE_LENGTH 200

void findings_init(struct findings *findings, const struct config *const configs[SIDES])
{
    *findings = (struct findings){0};
    struct arena *arena = &findings->arena;
    findings->groups.items = arena_allocate(arena, MAX_GROUPS + SPARE_GROUPS, sizeof(void *));
    if (!findings->groups.items || !ARENA_ARRAY(arena, findings->notes, MAX_NOTES + SPARE_NOTES) ||
        !ARENA_ARRAY(arena, findings->hidden_names,
                     configs[OLD]->access_log.hide.count + configs[NEW]->access_log.hide.count + 1))
        return;
    for (enum side side = OLD; side < SIDES; side++) {
        ARRAY_EACH (name, configs[side]->access_log.hide)
            findings->hidden_names.items[findings->hidden_names.count++] = *name;
    }
}

void findings_free(struct findings *findings)
{
    table_free(&findings->groups_by_key);
    table_free(&findings->notes_by_text);
    text_free(&findings->scratch);
    arena_free(&findings->arena);
}

static struct slice keep(struct findings *findings, struct slice text)
{
    return text.length > 0 ? ARENA_JOIN(&findings->arena, text) : slice_of("");
}

/* Another server's log may hold credentials. */
static struct slice keep_for_example(struct findings *findings, struct slice text)
{
    if (text.length == 0)
        return slice_of("");
    text = url_mask(text, findings->hidden_names, &findings->scratch);
    if (text.length <= MAX_EXAMPLE_LENGTH)
        return keep(findings, text);
    text.length = MAX_EXAMPLE_LENGTH;
    while (text.length > 0 && (text.data[text.length] & 0xc0) == 0x80)
        text.length--;
    return ARENA_JOIN(&findings->arena, text, SLICE("..."));
}

static void add_example(struct findings *findings, struct group *group, const struct change *change,
                        const struct logged *logged)
{
    if (group->example_count == EXAMPLES_PER_GROUP)
        return;
    if (group->example_count > 0) { /* the second must show something new */
        struct slice first = group->examples[0].target;
        struct slice target = url_mask(logged->target, findings->hidden_names, &findings->scratch);
        if (slice_equal(first, target) &&
            memcmp(&group->examples[0].client, &logged->client, sizeof logged->client) == 0)
            return;
    }
    struct example *example = &group->examples[group->example_count++];
    example->position = logged->position;
    example->client = logged->client;
    example->method = keep_for_example(findings, logged->method);
    example->host = keep_for_example(findings, logged->host);
    example->target = keep_for_example(findings, logged->target);
    for (enum side side = OLD; side < SIDES; side++)
        example->details[side] = keep_for_example(findings, change->sides[side].detail);
}

static struct slice key_of(const struct change *change, struct text *key)
{
    text_clear(key);
    char flags[] = {(char)change->kind, (char)change->is_estimate, (char)change->is_connection};
    text_add(key, (struct slice){flags, sizeof flags});
    for (enum side side = OLD; side < SIDES; side++) {
        const struct handling *handling = &change->sides[side];
        struct slice parts[] = {handling->listener, handling->route, handling->action};
        for (size_t i = 0; i < LENGTH_OF(parts); i++) {
            text_add(key, parts[i]);
            text_add(key, (struct slice){"", 1});
        }
    }
    text_add(key, change->depends_on);
    return text_slice(key);
}

/* Returns NULL if memory ran out. */
static struct group *begin_group(struct findings *findings, const struct change *change,
                                 struct slice key)
{
    struct group *group = arena_allocate(&findings->arena, 1, sizeof *group);
    if (!group || !table_put(&findings->groups_by_key, keep(findings, key), group))
        return NULL;
    group->change = *change;
    group->change.depends_on = keep(findings, change->depends_on);
    for (enum side side = OLD; side < SIDES; side++) {
        group->change.sides[side].action = keep(findings, change->sides[side].action);
        group->change.sides[side].detail = slice_of("");
    }
    group->order = findings->groups.count;
    return findings->groups.items[findings->groups.count++] = group;
}

void findings_add(struct findings *findings, const struct change *change,
                  const struct logged *logged)
{
    struct slice key = key_of(change, &findings->scratch);
    struct group *group = table_get(&findings->groups_by_key, key);
    struct change vague;
    if (!group && findings->groups.count >= MAX_GROUPS) {
        vague = (struct change){
            change->kind, .is_estimate = change->is_estimate,
            .is_connection = change->is_connection,
            .depends_on = slice_of(change->depends_on.length > 0 ? "what the log lacks" : "")};
        change = &vague;
        key = key_of(change, &findings->scratch);
        group = table_get(&findings->groups_by_key, key);
    }
    if (findings->scratch.failed || (!group && !(group = begin_group(findings, change, key)))) {
        findings->arena.failed = true;
        return;
    }
    group->count++;
    add_example(findings, group, change, logged);
}

void findings_note(struct findings *findings, enum note_kind kind,
                   const struct log_position *position, const char *format, ...)
{
    struct text *text = &findings->scratch;
    text_clear(text);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
    struct note *note = table_get(&findings->notes_by_text, text_slice(text));
    if (!note && findings->notes.count >= MAX_NOTES && kind != NOTE_UNREADABLE) {
        text_clear(text);
        text_add_string(text, "there are too many more notes to list");
        note = table_get(&findings->notes_by_text, text_slice(text));
    }
    if (!note && !text->failed) {
        note = &findings->notes.items[findings->notes.count++];
        *note = (struct note){.kind = kind, .text = keep(findings, text_slice(text))};
        findings->arena.failed |= !table_put(&findings->notes_by_text, note->text, note);
    }
    findings->arena.failed |= text->failed;
    if (note && position && note->count++ == 0)
        note->first = *position;
}

static int compare_groups(const void *left, const void *right)
{
    const struct group *a = *(const struct group *const *)left;
    const struct group *b = *(const struct group *const *)right;
    int by_certainty = (a->change.depends_on.length > 0) - (b->change.depends_on.length > 0);
    if (by_certainty != 0)
        return by_certainty;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

void findings_sort(struct findings *findings)
{
    qsort(findings->groups.items, findings->groups.count, sizeof(void *), compare_groups);
}
