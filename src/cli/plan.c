/* `evenkeel plan`: compares two configuration files, and reports the settings that would change,
 * the keys that would move, and the logged requests that would be handled otherwise. */
#include <errno.h>
#include <stdlib.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/model/movement.h"
#include "cli/replay/replay.h"
#include "config/diff.h"
#include "http/syntax.h"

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

/* The output, in either form. */
struct report {
    struct text out;
    struct json_writer *json; /* NULL for text */
    slice_list keys;
    bool has_unread_files; /* certificates or error pages, in a replay */
};

/* Returns whether any setting changes. */
static bool report_settings(struct report *report, const struct config *old,
                            const struct config *new)
{
    struct text lines = {0};
    config_diff(old, new, &lines);
    bool differ = lines.length > 0;
    if (report->json) {
        json_open(report->json, NULL, '{');
        json_put_lines(report->json, "settings", text_slice(&lines));
    } else {
        text_add_string(&report->out, differ ? text_string(&lines) : "no setting would change\n");
    }
    report->out.failed |= lines.failed;
    text_free(&lines);
    return differ;
}

static void report_pools(struct report *report, const struct generation *old,
                         const struct generation *new)
{
    if (report->json)
        json_open(report->json, "pools", '[');
    movement_report(old, new, &report->keys, report->json, &report->out);
    if (report->json)
        json_close(report->json, ']');
}

static enum exit_status print_report(struct report *report)
{
    if (report->json) {
        json_close(report->json, '}');
        text_add_string(&report->out, "\n");
    }
    return print_result(&report->out);
}

/* This and the next take over both configurations. */
static enum exit_status compare(struct report *report, struct config *old, struct config *new)
{
    report_settings(report, old, new);
    struct model models[2];
    bool has_old = model_start(&models[0], old, 0);
    if (model_start(&models[1], new, 0) && has_old)
        report_pools(report, models[0].runtime.current, models[1].runtime.current);
    else
        report->out.failed = true;
    model_finish(&models[0]);
    model_finish(&models[1]);
    return print_report(report);
}

static enum exit_status report_requests(struct report *report, struct pairs *pairs,
                                        const struct replay_options *options)
{
    struct findings findings;
    struct text error = {0};
    findings_init(&findings, pairs->configs);
    enum exit_status status;
    if (!replay_logs(pairs, options, &findings, &error)) {
        status = fail("%s", error.failed ? "out of memory" : text_string(&error));
    } else {
        report_pools(report, offline_proxy_generation(pairs->proxies[OLD]),
                     offline_proxy_generation(pairs->proxies[NEW]));
        if (report->json) {
            findings_as_json(&findings, "requests", report->json);
        } else {
            text_add_string(&report->out, "\n");
            findings_as_text(&findings, &report->out);
        }
        status = print_report(report);
    }
    findings_free(&findings);
    text_free(&error);
    return status;
}

/* A file that was loaded without its certificates would seem to differ in each of them, so both
 * files are then compared without. */
static bool report_loaded_settings(struct report *report, const struct config *old,
                                   const struct config *new, const struct invocation *invocation)
{
    struct config *bare[2] = {NULL, NULL};
    struct text messages = {0};
    for (int i = 0; i < 2 && report->has_unread_files; i++)
        bare[i] = config_load(invocation->operands.items[i], NULL, &messages);
    bool differ = bare[0] && bare[1] ? report_settings(report, bare[0], bare[1])
                                     : report_settings(report, old, new);
    config_release(bare[0]);
    config_release(bare[1]);
    text_free(&messages);
    return differ;
}

static enum exit_status replay(struct report *report, struct config *old, struct config *new,
                               const struct invocation *invocation)
{
    struct replay_options options = {.host = flag_value(invocation, "host"),
                                     .listener = flag_value(invocation, "listener")};
    struct suggestion suggestion = {.typed = options.listener};
    bool differ = report_loaded_settings(report, old, new, invocation);
    struct pairs pairs;
    enum exit_status status;
    if (!pairs_open(&pairs, old, new) ||
        !ARENA_ARRAY(&pairs.arena, options.paths, invocation->flags.count)) {
        status = fail("out of memory");
    } else if (options.listener &&
               !table_get(&pairs.listeners_by_name, slice_of(options.listener))) {
        ARRAY_EACH (listener, pairs.configs[OLD]->listeners)
            suggestion_offer(&suggestion, listener->section.name);
        status = fail_for_unknown("listener", &suggestion);
    } else {
        ARRAY_EACH (given, invocation->flags) {
            if (strcmp(given->flag->name, "requests") == 0)
                options.paths.items[options.paths.count++] = given->value;
        }
        pairs.differ = differ;
        status = report_requests(report, &pairs, &options);
    }
    pairs_close(&pairs);
    text_free(&report->out);
    return status;
}

/* A replay needs the lists of networks that a file names, and does without its certificates. */
static struct config *load(const char *path, bool is_for_replay, struct report *report)
{
    if (!is_for_replay)
        return load_and_report(path, CONFIG_TO_INSPECT);
    struct text messages = {0};
    struct text unread = {0};
    struct config *config = offline_proxy_load(path, &messages, &unread);
    fputs(text_string(&messages), stderr);
    if (config && unread.length > 0)
        fprintf(stderr, "warning: replaying without the certificates and error pages: %s\n",
                text_string(&unread));
    report->has_unread_files |= unread.length > 0;
    text_free(&messages);
    text_free(&unread);
    return config;
}

/* Returns NULL, or what is wrong with the command line. */
static const char *find_misuse(const struct invocation *invocation)
{
    const char *host = flag_value(invocation, "host");
    if (invocation->operands.count != 2)
        return "name two files: the one in force, and the new one";
    if (!flag_value(invocation, "requests"))
        return host || flag_value(invocation, "listener") ? "--host and --listener need --requests"
                                                          : NULL;
    if (flag_value(invocation, "keys") && flag_selects(invocation, "keys", "-") &&
        flag_selects(invocation, "requests", "-"))
        return "only one of --keys and --requests can read standard input";
    if (host &&
        (!*host || strpbrk(host, "/@") || http_target_length(slice_of(host)) < strlen(host)))
        return "--host takes a name, such as example.com";
    return NULL;
}

static enum exit_status plan(const struct invocation *invocation)
{
    const char *misuse = find_misuse(invocation);
    if (misuse)
        return usage_error(invocation->command, "%s", misuse);
    const char *key_path = flag_value(invocation, "keys");
    bool has_log = flag_value(invocation, "requests");
    struct report report = {0};
    struct json_writer json = {.out = &report.out};
    report.json = flag_value(invocation, "json") ? &json : NULL;
    struct config *old = load(invocation->operands.items[0], has_log, &report);
    struct config *new = load(invocation->operands.items[1], has_log, &report);
    struct key_file keys = {0};
    enum exit_status status = EXIT_FAILED;
    if (old && new && (!key_path || read_key_file(key_path, &keys))) {
        report.keys = (slice_list){(struct slice *)keys.slices.data,
                                   keys.slices.length / sizeof(struct slice)};
        status = has_log ? replay(&report, old, new, invocation) : compare(&report, old, new);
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
    .synopsis =
        "OLD NEW [--keys FILE] [--requests LOG]... [--host NAME] [--listener NAME] [--json]",
    .summary = "Show what a reload from OLD to NEW would change: settings, keys and requests",
    .flags =
        (const struct flag[]){
            {"keys", 0, "FILE", "Use these keys, a line each, and not made-up ones; - is stdin"},
            {"requests", 0, "FILE", "Replay this access log, which may be gzipped; - is stdin"},
            {"host", 0, "NAME", "The Host of the logged requests that name none"},
            {"listener", 0, "NAME", "The listener of the logged requests that name none"},
            {"json", 0, NULL, "Print JSON"},
            {0},
        },
    .takes_operands = true,
    .run = plan,
};
