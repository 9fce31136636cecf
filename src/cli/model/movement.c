#include "cli/model/movement.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/hash.h"
#include "observe/grid.h"

#define MAX_SYNTHETIC_KEYS 200000
#define MAX_RENDEZVOUS_SCORES 200000000

/* One backend before the change (index 0) and after it (index 1). A new name at the same address
 * counts as the same backend. */
struct row {
    const struct backend *backends[2];
    uint64_t keys[2];
};

struct movement {
    const struct pool *pools[2];
    ARRAY_OF(struct row) rows;
    struct table rows_by_name[2];
    uint64_t keys;
    uint64_t moved;
    uint64_t refused[2];
    bool has_renames;
    struct arena arena;
};

static struct slice name_of(const struct backend *backend)
{
    return slice_of(backend->config->section.name);
}

static void add_to_row(struct movement *movement, struct row *row, int side,
                       const struct backend *backend)
{
    row = row ? row : &movement->rows.items[movement->rows.count++];
    row->backends[side] = backend;
    movement->arena.failed |= !table_put(&movement->rows_by_name[side], name_of(backend), row);
}

static void pair_up(struct movement *movement)
{
    struct table by_address = {0};
    ARRAY_EACH (backend, movement->pools[0]->backends) {
        add_to_row(movement, NULL, 0, backend);
        movement->arena.failed |= !table_put(&by_address, slice_of(backend->config->address.text),
                                             &movement->rows.items[movement->rows.count - 1]);
    }
    ARRAY_EACH (backend, movement->pools[1]->backends) {
        struct row *row = table_get(&movement->rows_by_name[0], name_of(backend));
        if (row)
            add_to_row(movement, row, 1, backend);
    }
    ARRAY_EACH (backend, movement->pools[1]->backends) {
        struct row *row = table_get(&by_address, slice_of(backend->config->address.text));
        if (table_get(&movement->rows_by_name[1], name_of(backend)))
            continue;
        movement->has_renames |= row && !row->backends[1];
        add_to_row(movement, row && !row->backends[1] ? row : NULL, 1, backend);
    }
    table_free(&by_address);
}

bool keys_are_alike(const struct key_source *a, const struct key_source *b)
{
    return a->kind == b->kind &&
           (!a->name || !b->name ||
            (a->kind == KEY_HEADER ? strcasecmp : strcmp)(a->name, b->name) == 0);
}

static bool changes_key(const struct movement *movement)
{
    return !keys_are_alike(&movement->pools[0]->config->hash_key,
                           &movement->pools[1]->config->hash_key);
}

static struct row *place(struct movement *movement, int side, struct slice key)
{
    const struct pool *pool = movement->pools[side];
    const struct endpoint *endpoint = model_place(pool, key);
    struct row *row =
        endpoint && endpoint->backend->pool == pool->state
            ? table_get(&movement->rows_by_name[side], slice_of(endpoint->backend->record.name))
            : NULL;
    ++*(row ? &row->keys[side] : &movement->refused[side]);
    return row;
}

static void try_key(struct movement *movement, struct slice before, struct slice after)
{
    movement->keys++;
    movement->moved += place(movement, 0, before) != place(movement, 1, after);
}

/* Returns the span of keys to sample. With the range picker, that is all that the old or the new
 * ranges cover, and an open-ended range counts as about one backend's share of the span. */
static struct key_range span_of(const struct movement *movement)
{
    struct key_range span = {INT64_MAX, 0};
    bool is_open = false;
    for (int side = 0; side < 2; side++) {
        if (movement->pools[side]->config->balance != &range_picker)
            continue;
        ARRAY_EACH (backend, movement->pools[side]->config->backends) {
            is_open |= backend->range.last == INT64_MAX;
            span.first = MIN(span.first, backend->range.first);
            span.last = MAX(span.last, backend->range.last == INT64_MAX ? backend->range.first
                                                                        : backend->range.last);
        }
    }
    if (span.first > span.last)
        return (struct key_range){0, INT64_MAX};
    if (is_open)
        span.last = MIN(INT64_MAX, span.last + (span.last - span.first) / movement->rows.count + 1);
    return span;
}

static void try_synthetic_keys(struct movement *movement)
{
    struct key_range span = span_of(movement);
    uint64_t count = MIN(MAX_SYNTHETIC_KEYS, span.last - span.first + 1);
    if (movement->pools[0]->config->balance == &rendezvous_picker ||
        movement->pools[1]->config->balance == &rendezvous_picker)
        count = MIN(count, MAX_RENDEZVOUS_SCORES / movement->rows.count);
    uint64_t salt = changes_key(movement);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t number =
            span.first + (uint64_t)((__uint128_t)(span.last - span.first + 1) * i / count);
        char keys[2][24];
        snprintf(keys[0], sizeof keys[0], "%" PRIu64, number);
        snprintf(keys[1], sizeof keys[1], "%" PRIu64,
                 salt ? span.first + hash_pair(number, salt) % (span.last - span.first + 1)
                      : number);
        try_key(movement, slice_of(keys[0]), slice_of(keys[1]));
    }
}

static double share_of(const struct movement *movement, uint64_t keys)
{
    return (double)keys / (double)MAX(1, movement->keys);
}

static double expected_weight(const struct movement *movement, const struct row *row, int side)
{
    const struct picker_kind *kind = movement->pools[side]->config->balance;
    const struct backend_config *backend = row->backends[side] ? row->backends[side]->config : NULL;
    if (kind->has_no_shares)
        return (double)row->keys[side];
    if (!backend || backend->backup)
        return 0;
    return picker_weight(kind, backend->weight);
}

/* Returns the smallest fraction of keys that must move for each backend to get its new share by
 * weight. */
static double min_movement(const struct movement *movement)
{
    double totals[2] = {0};
    ARRAY_EACH (row, movement->rows) {
        totals[0] += expected_weight(movement, row, 0);
        totals[1] += expected_weight(movement, row, 1);
    }
    double gains = 0;
    ARRAY_EACH (row, movement->rows)
        gains += fmax(0, expected_weight(movement, row, 1) / fmax(1, totals[1]) -
                             expected_weight(movement, row, 0) / fmax(1, totals[0]));
    return gains;
}

static const char *advice_for(const struct movement *movement)
{
    const struct picker_kind *kind = movement->pools[1]->config->balance;
    if (changes_key(movement))
        return "a new hash_key places every key anew; move over gradually, by a split of two pools";
    if (kind != movement->pools[0]->config->balance)
        return "another picker or ring places every key anew; move over gradually, by a split of "
               "two pools";
    if (kind->why_keys_move)
        return kind->why_keys_move;
    if (movement->has_renames)
        return "keys follow a backend's name; keep the old one with 'name:'";
    return "this ring is laid out afresh for each change; the default ring and rendezvous are not";
}

static void write_shares(const struct movement *movement, struct text *out)
{
    struct grid grid = {.alignment = "lrr"};
    grid_add(&grid, "BACKEND\tBEFORE\tAFTER");
    ARRAY_EACH (row, movement->rows) {
        grid_add_text(&grid, row->backends[row->backends[1] != NULL]->config->section.name);
        for (int side = 0; side < 2; side++) {
            if (row->backends[side])
                grid_add(&grid, "%.1f%%", 100 * share_of(movement, row->keys[side]));
            else
                grid_add(&grid, "-");
        }
    }
    if (movement->refused[0] + movement->refused[1] > 0)
        grid_add(&grid, "(none)\t%.1f%%\t%.1f%%", 100 * share_of(movement, movement->refused[0]),
                 100 * share_of(movement, movement->refused[1]));
    grid_finish(&grid, out);
}

/* NULL if no more keys move than is to be expected. */
static const char *warning_for(const struct movement *movement)
{
    double noise = 0.02 + 2 / sqrt((double)MAX(1, movement->keys));
    return share_of(movement, movement->moved) > 1.5 * min_movement(movement) + noise
               ? advice_for(movement)
               : NULL;
}

static void write_report(const struct movement *movement, struct text *out)
{
    const char *name = movement->pools[1]->config->section.name;
    text_printf(out,
                "\npool %s: %.1f%% of keys move (%" PRIu64 " of %" PRIu64
                "); the least for an exact spread is %.1f%%\n",
                name, 100 * share_of(movement, movement->moved), movement->moved, movement->keys,
                100 * min_movement(movement));
    write_shares(movement, out);
    const char *warning = warning_for(movement);
    if (warning)
        text_printf(out, "warning: pool %s moves far more keys than it needs to: %s\n", name,
                    warning);
}

static void put_report(const struct movement *movement, struct json_writer *json)
{
    json_put_count(json, "keys", movement->keys);
    json_put_count(json, "moved", movement->moved);
    json_put_real(json, "least_share", min_movement(movement));
    json_put_string(json, "warning", warning_for(movement));
    json_open(json, "backends", '[');
    ARRAY_EACH (row, movement->rows) {
        json_open(json, NULL, '{');
        json_put_slice(json, "name", name_of(row->backends[row->backends[1] != NULL]));
        for (int side = 0; side < 2; side++)
            json_put_real(json, side == 0 ? "old_share" : "new_share",
                          row->backends[side] ? share_of(movement, row->keys[side]) : NAN);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void report_pool(const struct pool *before, const struct pool *after, const slice_list *keys,
                        struct json_writer *json, struct text *out)
{
    struct movement movement = {.pools = {before, after}};
    if (ARENA_ARRAY(&movement.arena, movement.rows,
                    before->backends.count + after->backends.count)) {
        pair_up(&movement);
        ARRAY_EACH (key, *keys)
            try_key(&movement, *key, *key);
        if (keys->count == 0)
            try_synthetic_keys(&movement);
        if (json)
            put_report(&movement, json);
        else
            write_report(&movement, out);
    }
    out->failed |= movement.arena.failed;
    table_free(&movement.rows_by_name[0]);
    table_free(&movement.rows_by_name[1]);
    arena_free(&movement.arena);
}

void movement_report(const struct generation *old, const struct generation *new,
                     const slice_list *keys, struct json_writer *json, struct text *out)
{
    static const char *const stops = "stops placing by key, so no key stays put";
    ARRAY_EACH (after, new->pools) {
        const char *name = after->config->section.name;
        const struct pool *before = table_get(&old->pools_by_name, slice_of(name));
        if (!before || !before->config->balance->uses_key)
            continue;
        if (json) {
            json_open(json, NULL, '{');
            json_put_string(json, "name", name);
        }
        if (after->config->balance->uses_key)
            report_pool(before, after, keys, json, out);
        else if (json)
            json_put_string(json, "warning", stops);
        else
            text_printf(out, "\nwarning: pool %s %s\n", name, stops);
        if (json)
            json_close(json, '}');
    }
}
