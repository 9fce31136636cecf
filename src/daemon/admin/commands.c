/* The table of the stats socket's commands, and the table of its HTTP pages. */
#include "daemon/admin/commands.h"

#include "daemon/reload.h"
#include "daemon/upgrade.h"

static bool reload(void *daemon, const struct words *words UNUSED, struct text *out)
{
    return daemon_reload(daemon, out);
}

static bool upgrade(void *daemon, const struct words *words UNUSED, struct text *out)
{
    return daemon_upgrade(daemon, out);
}

static const struct admin_command commands[] = {
    {"stats", "The state of listeners, pools and limits, as a table", .run = show_table},
    {"stats json", "The same and more, as JSON", .run = show_json},
    {"stats all", "The table with every route, however many", .run = show_whole_table},
    {"stats json all", "The JSON with every route, however many", .run = show_whole_json},
    {"metrics", "The stats in Prometheus's text format", .run = show_metrics},
    {"certificates", "Each certificate's names, expiry and last error", .run = show_certificates},
    {"certificates json", "The same, as JSON", .run = show_certificates_as_json},
    {"requests", "A uniform sample of recent requests", .run = show_requests},
    {"requests json", "The same, as JSON", .run = show_requests_as_json},
    {"requests slow", "A sample weighted by duration", .run = show_slow},
    {"requests slow json", "The same, as JSON", .run = show_slow_as_json},
    {"tail ...", "Requests as they end; add json, or such as status=5xx", .open_stream = open_tail},
    {"backend POOL NAME drain", "Send a backend no new clients", drain_backend, .is_task = true},
    {"backend POOL NAME disable", "Send it no clients, even with its sticky cookie",
     disable_backend, .is_task = true},
    {"backend POOL NAME enable", "Undo a drain or a disable", enable_backend, .is_task = true},
    {"backend POOL NAME weight N", "Override its weight; 'reset' undoes that", set_backend_weight,
     .is_task = true},
    {"backend POOL NAME active", "How much is in flight on it", .run = show_in_flight},
    {"cache purge NAME KIND TEXT", "Remove objects, by url, prefix or tag", .is_task = true,
     .make_job = purge_cache},
    {"cache purge NAME all", "Remove all objects", .is_task = true, .make_job = purge_cache},
    {"cache refresh NAME KIND TEXT", "Mark objects stale", .is_task = true,
     .make_job = refresh_cache},
    {"cache refresh NAME all", "Mark all objects stale", .is_task = true,
     .make_job = refresh_cache},
    {"cache listeners NAME", "The addresses that lead to a cache", .run = show_cache_listeners},
    {"listeners", "The addresses that speak HTTP", .run = show_http_listeners},
    {"listeners NAME", "The same, first those that lead to a cache", .run = show_http_listeners},
    {"link add NAME URL", "Add a short link, and say its code", add_link, .is_task = true},
    {"link add NAME URL CODE", "Add a short link with a chosen code", add_link, .is_task = true},
    {"link add NAME URL CODE replace", "Add or replace the link with that code", replace_link,
     .is_task = true},
    {"link remove NAME CODE", "Remove a short link", remove_link, .is_task = true},
    {"link list NAME", "A table's links and their hits", list_links, .is_task = true},
    {"link export NAME", "A table's links, as CSV", export_links, .is_task = true},
    {"link import NAME BYTES", "Add the CSV that follows this line, all or none", import_links,
     .is_task = true},
    {"link import NAME replace BYTES", "Import, and replace codes that are in use",
     import_links_replacing, .is_task = true},
    {"connections", "The open connections", show_connections, .is_task = true},
    {"connections close ID", "Reset a connection", .run = close_connection},
    {"upgrade", "Hand over to the program now on disk", upgrade, .is_task = true},
    {"limit NAME top", "The keys that a limit refuses most", .run = show_offenders},
    {"limit NAME reset KEY", "Forget what one key has used", reset_key, .is_task = true},
    {"reload", "Apply the configuration file, and say what changed", reload, .is_task = true},
};

static const struct admin_page pages[] = {
    {"/", "text/html; charset=utf-8", show_page, false},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", show_metrics, false},
    {"/stats", "application/json", show_json, false},
    {"/ready", "text/plain; charset=utf-8", show_readiness, true},
};

const struct admin_api daemon_api = {.commands = {commands, LENGTH_OF(commands)},
                                     .pages = {pages, LENGTH_OF(pages)}};
