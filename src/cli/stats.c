/* `evenkeel stats`: prints the running daemon's statistics once, or starts the live display in
 * watch/. */
#include "base/units.h"
#include "cli/remote.h"
#include "cli/watch/watch.h"

static enum exit_status start_watching(const struct invocation *invocation, const char *raw_line)
{
    const char *given = flag_value(invocation, "interval");
    nanos interval = SECOND;
    if (given && (!duration_parse(slice_of(given), &interval) || interval < 50 * MILLISECOND ||
                  interval > HOUR))
        return usage_error(invocation->command, "--interval takes a duration from 50ms to 1h");
    struct address daemon;
    return remote_find(invocation, &daemon) ? watch_run(&daemon, raw_line, interval) : EXIT_FAILED;
}

static enum exit_status stats(const struct invocation *invocation)
{
    bool as_json = flag_value(invocation, "json");
    bool as_prometheus = flag_value(invocation, "prometheus");
    if (as_json && as_prometheus)
        return usage_error(invocation->command, "choose one of --json and --prometheus");
    const char *raw_line = as_json ? "stats json\n" : as_prometheus ? "metrics\n" : NULL;
    if (flag_value(invocation, "all-routes")) {
        if (as_prometheus || flag_value(invocation, "watch") || flag_value(invocation, "interval"))
            return usage_error(invocation->command, "--all-routes goes only with --json, or alone");
        return remote_print(invocation, as_json ? "stats json all\n" : "stats all\n");
    }
    if (flag_value(invocation, "watch"))
        return start_watching(invocation, raw_line);
    if (flag_value(invocation, "interval"))
        return usage_error(invocation->command, "--interval needs --watch");
    return remote_print(invocation, raw_line ? raw_line : "stats\n");
}

const struct command stats_command = {
    .name = "stats",
    .synopsis = "[-s SOCKET | -c FILE] [--json | --prometheus] [--all-routes]"
                " [--watch [--interval TIME]]",
    .summary = "Show the running daemon's listeners, pools and limits",
    .flags =
        (const struct flag[]){
            REMOTE_FLAGS,
            {"json", 0, NULL, "Print JSON"},
            {"prometheus", 0, NULL, "Print Prometheus's text format"},
            {"all-routes", 0, NULL, "List every route, even if there are over 250"},
            {"watch", 0, NULL, "Keep showing it, with rates, until interrupted"},
            {"interval", 0, "TIME", "Time between updates (default 1s)"},
            {0},
        },
    .run = stats,
};
