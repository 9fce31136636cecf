/* `evenkeel where`: prints the backend that a pool would pick for each key, with no daemon. */
#include "base/file.h"
#include "cli/command.h"
#include "cli/model/model.h"

#define MAX_EXPLAINED 16

struct where_query {
    const struct pool *pool;
    bool wants_order;
};

static bool mark_down(const struct pool *first, const char *name)
{
    struct suggestion suggestion = {.typed = name};
    bool is_found = false;
    for (const struct pool *pool = first; pool; pool = pool->fallback) {
        ARRAY_EACH (backend, pool->backends) {
            suggestion_offer(&suggestion, backend->config->section.name);
            if (strcmp(backend->config->section.name, name) != 0)
                continue;
            model_set_verdict(backend->endpoint, VERDICT_DOWN);
            is_found = true;
        }
    }
    if (!is_found)
        fail_for_unknown("backend", &suggestion);
    return is_found;
}

/* Prints the key's fallback order. Each backend listed is the one that gets the key once all those
 * before it are down. */
static void print_order(const struct pool *pool, struct slice key, struct endpoint *endpoint)
{
    struct endpoint *downed[MAX_EXPLAINED];
    size_t count = 0;
    while (endpoint && endpoint->verdict == VERDICT_UP && count < MAX_EXPLAINED) {
        if (count > 0)
            printf("%s%s", count == 1 ? "\tthen " : ", ", endpoint->backend->record.name);
        model_set_verdict(downed[count++] = endpoint, VERDICT_DOWN);
        endpoint = model_place(pool, key);
    }
    if (count == MAX_EXPLAINED && endpoint && endpoint->verdict == VERDICT_UP)
        fputs(", ...", stdout);
    if (count == 1)
        fputs("\tthen nowhere", stdout);
    while (count > 0)
        model_set_verdict(downed[--count], VERDICT_UP);
}

static void place(struct slice key, void *context)
{
    const struct where_query *query = context;
    struct endpoint *endpoint = model_place(query->pool, key);
    fwrite(key.data, 1, key.length, stdout);
    printf("\t%s", endpoint ? endpoint->backend->record.name : "-");
    if (query->wants_order)
        print_order(query->pool, key, endpoint);
    putchar('\n');
}

static enum exit_status answer(const struct pool *pool, const struct invocation *invocation)
{
    ARRAY_EACH (given, invocation->flags) {
        if (strcmp(given->flag->name, "down") == 0 && !mark_down(pool, given->value))
            return EXIT_FAILED;
    }
    if (!pool->config->balance->uses_key)
        return fail("pool '%s' uses %s, which does not place by key; 'balance: ketama', jump and "
                    "rendezvous do",
                    pool->config->section.name, pool->config->balance->name);
    struct where_query query = {pool, flag_value(invocation, "explain") != NULL};
    const char *problem =
        invocation->operands.count == 1 ? file_read_lines(stdin, place, &query) : NULL;
    if (problem)
        return fail("cannot read the keys: %s", problem);
    for (size_t i = 1; i < invocation->operands.count; i++)
        place(slice_of(invocation->operands.items[i]), &query);
    return EXIT_DONE;
}

static enum exit_status where(const struct invocation *invocation)
{
    if (invocation->operands.count == 0)
        return usage_error(invocation->command, "name the pool");
    const char *name = invocation->operands.items[0];
    struct config *config = load_and_report(flag_value(invocation, "config"), CONFIG_TO_INSPECT);
    if (!config || !find_pool_or_report(config, name)) {
        config_release(config);
        return EXIT_FAILED;
    }
    struct model model;
    enum exit_status status = model_start(&model, config, 0)
                                  ? answer(model_pool(&model, name), invocation)
                                  : fail("out of memory");
    model_finish(&model);
    return status;
}

const struct command where_command = {
    .name = "where",
    .synopsis = "-c FILE POOL [--down NAME]... [--explain] [KEY]...",
    .summary = "Print the backend that each key goes to; with no KEY, read keys from stdin",
    .flags =
        (const struct flag[]){
            CONFIG_FLAG,
            {"down", 0, "NAME", "Answer as if this backend were down"},
            {"explain", 0, NULL, "Add the backends that the key falls back on, in order"},
            {0},
        },
    .needs_config = true,
    .takes_operands = true,
    .run = where,
};
