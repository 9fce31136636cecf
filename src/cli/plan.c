/* `evenkeel plan`: compares two configuration files, and reports the settings that would change and
 * the keys that would move. */
#include <errno.h>
#include <stdlib.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/model/movement.h"
#include "config/diff.h"

struct key_file {
    struct arena arena;
    struct text slices;
};

static void keep_key(struct slice key, void *context)
{
    struct key_file *keys = context;
    struct slice kept = ARENA_JOIN(&keys->arena, key);
    text_add(&keys->slices, (struct slice){(const char *)&kept, sizeof kept});
}

static bool read_key_file(const char *path, struct key_file *keys)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    const char *problem = file ? file_read_lines(file, keep_key, keys) : strerror(errno);
    bool is_read = !problem;
    if (problem)
        print_error("cannot read the keys in %s: %s", path, problem);
    else if (keys->arena.failed || keys->slices.failed)
        is_read = print_error("out of memory");
    else if (keys->slices.length == 0)
        is_read =
            print_error("%s holds no keys; write one on each line, or leave out --keys", path);
    if (file && file != stdin)
        fclose(file);
    return is_read;
}

static void report_pools(const struct model *old, const struct model *new, const slice_list *keys,
                         struct text *out)
{
    struct table old_pools = {0};
    ARRAY_EACH (pool, old->runtime.current->pools)
        out->failed |= !table_put(&old_pools, slice_of(pool->config->section.name), pool);
    ARRAY_EACH (after, new->runtime.current->pools) {
        const char *name = after->config->section.name;
        const struct pool *before = table_get(&old_pools, slice_of(name));
        if (!before || !before->config->balance->uses_key)
            continue;
        text_add_string(out, "\n");
        if (after->config->balance->uses_key)
            movement_report(before, after, keys, out);
        else
            text_printf(out, "warning: pool %s stops placing by key, so no key stays put\n", name);
    }
    table_free(&old_pools);
}

/* Takes over both configurations. */
static enum exit_status compare(struct config *old, struct config *new, const slice_list *keys)
{
    struct text out = {0};
    config_diff(old, new, &out);
    if (out.length == 0)
        text_add_string(&out, "no setting would change\n");
    struct model models[2];
    bool has_old = model_start(&models[0], old, 0);
    if (model_start(&models[1], new, 0) && has_old)
        report_pools(&models[0], &models[1], keys, &out);
    else
        out.failed = true;
    model_finish(&models[0]);
    model_finish(&models[1]);
    return print_result(&out);
}

static enum exit_status plan(const struct invocation *invocation)
{
    if (invocation->operands.count != 2)
        return usage_error(invocation->command,
                           "name two files: the one in force, and the new one");
    const char *key_path = flag_value(invocation, "keys");
    struct config *old = load_and_report(invocation->operands.items[0], CONFIG_TO_INSPECT);
    struct config *new = load_and_report(invocation->operands.items[1], CONFIG_TO_INSPECT);
    struct key_file keys = {0};
    enum exit_status status = EXIT_FAILED;
    if (old && new && (!key_path || read_key_file(key_path, &keys))) {
        status = compare(old, new,
                         &(slice_list){(struct slice *)keys.slices.data,
                                       keys.slices.length / sizeof(struct slice)});
    } else {
        config_release(old);
        config_release(new);
    }
    text_free(&keys.slices);
    arena_free(&keys.arena);
    return status;
}

const struct command plan_command = {
    .name = "plan",
    .synopsis = "OLD NEW [--keys FILE]",
    .summary = "Show what a reload from OLD to NEW would change, and how many keys would move",
    .flags =
        (const struct flag[]){
            {"keys", 0, "FILE", "Use these keys, a line each, and not made-up ones; - is stdin"},
            {0},
        },
    .takes_operands = true,
    .run = plan,
};
