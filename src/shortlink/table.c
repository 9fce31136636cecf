#include "shortlink/table.h"

#include <errno.h>

#include "base/log.h"

#define SAVE_INTERVAL (5 * SECOND)

static uint64_t total_hits(const struct link_table *table)
{
    uint64_t counts[LINKS_COUNTER_COUNT];
    counters_read(&table->counters, LINKS_COUNTER_COUNT, counts);
    return counts[LINKS_HITS];
}

static void save_hits(struct link_table *table)
{
    uint64_t hits = total_hits(table);
    if (!table->store.database || hits == table->hits_at_last_save)
        return;
    struct text errors = {0};
    bool was_failing = table->store.has_failed_save;
    if (link_store_save_hits(&table->store, &table->contents.links, &errors))
        table->hits_at_last_save = hits;
    else
        counters_add(&table->counters, table->counters.workers - 1, LINKS_SAVE_FAILURES, 1);
    if (!was_failing && errors.length > 0)
        log_warning("hits are not being saved: %.*s", SLICE_ARGS(slice_trim(text_slice(&errors))));
    text_free(&errors);
}

static void on_save_timer(struct timer *timer)
{
    save_hits(CONTAINER_OF(timer, struct link_table, save_timer));
    loop_refresh_time(timer->loop);
    timer_start(timer, SAVE_INTERVAL);
}

static void release_numbers(struct link_table *table)
{
    struct text errors = {0};
    if (table->store.database &&
        !link_store_release_numbers(&table->store, &table->contents.counter, &errors))
        log_warning("the counter will skip some codes: %.*s",
                    SLICE_ARGS(slice_trim(text_slice(&errors))));
    text_free(&errors);
}

static void close_store(void *argument)
{
    struct link_table *table = argument;
    timer_stop(&table->save_timer);
    save_hits(table);
    release_numbers(table);
    link_store_close(&table->store);
}

void link_table_close(struct link_table *table)
{
    if (table->disk_loop.has_thread)
        loop_call(&table->disk_loop, close_store, table);
}

struct open_args {
    struct link_table *table;
    struct text *errors;
};

static void open_store(void *argument)
{
    const struct open_args *args = argument;
    struct link_table *table = args->table;
    if (!link_store_open(&table->store, table->record.name, args->errors))
        return;
    if (!link_store_load(&table->store, &table->contents, args->errors))
        link_store_close(&table->store);
    else
        timer_start(&table->save_timer, SAVE_INTERVAL);
}

/* A file is loaded again after a failed upgrade, since the other process may have given codes in
 * the moment before it was stopped. */
bool link_table_open(struct link_table *table, struct text *errors)
{
    if (table->store.database)
        return true;
    struct open_args args = {table, errors};
    if (!table->disk_loop.has_thread &&
        !(loop_init(&table->disk_loop) && loop_start_thread(&table->disk_loop, "links"))) {
        text_printf(errors, "cannot start a thread for links: %s; raise the limits\n",
                    strerror(errno));
        return false;
    }
    loop_call(&table->disk_loop, open_store, &args);
    return table->store.database != NULL;
}

static bool set_up(struct record *record, void *workers)
{
    struct link_table *table = (struct link_table *)record;
    link_contents_init(&table->contents);
    timer_init(&table->save_timer, &table->disk_loop, on_save_timer);
    return counters_init(&table->counters, LINKS_COUNTER_COUNT, *(unsigned *)workers + 1);
}

static void finish(struct record *record)
{
    struct link_table *table = (struct link_table *)record;
    link_table_close(table);
    loop_stop_thread(&table->disk_loop);
    loop_finish(&table->disk_loop);
    link_contents_clear(&table->contents);
    counters_free(&table->counters);
}

void link_tables_init(struct registry *tables)
{
    registry_init(tables, sizeof(struct link_table), finish);
}

struct link_table *link_table_hold(struct registry *tables, const char *file, unsigned workers)
{
    return registry_hold(tables, file, set_up, &workers);
}

struct slice link_table_lookup(struct link_table *table, struct slice path, unsigned worker,
                               struct arena *arena)
{
    struct slice code = slice_from(path, MIN(path.length, 1));
    struct slice url = link_index_hit(&table->contents.links, code, arena);
    counters_add(&table->counters, worker, url.length > 0 ? LINKS_HITS : LINKS_MISSES, 1);
    return url;
}
