/* `evenkeel explain`: prints the way that one request would take through a file, with no daemon. */
#include "cli/explain/destination.h"
#include "cli/explain/listener.h"
#include "cli/explain/stages.h"

/* TCP listeners that relay to each other in a circle are followed only so far. */
#define MAX_RELAYS 4

static void warn(const char *lines)
{
    for (struct slice rest = slice_of(lines); rest.length > 0;) {
        struct slice line = slice_split(&rest, '\n');
        print_error("warning: %.*s", SLICE_ARGS(line));
    }
}

static bool read_client(const char *typed, struct ip *client)
{
    *client = (struct ip){0};
    return strcmp(typed, "unix") == 0 || ip_parse(slice_of(typed), client);
}

static const struct offline_outcome *follow_request(struct offline_proxy *proxy,
                                                    struct report *report)
{
    for (unsigned relays = 0;; relays++) {
        const struct offline_outcome *outcome = offline_proxy_send(proxy, &report->request);
        if (!outcome)
            return NULL;
        explain_destination(report, offline_proxy_config(proxy), outcome);
        if (relays == MAX_RELAYS ||
            !explain_follow_relay(report, offline_proxy_config(proxy), outcome))
            return outcome;
    }
}

static void tell_filters(struct report *report, const struct pipeline *pipeline)
{
    const char *names = "";
    ARRAY_EACH (filter, pipeline->filters)
        names = report_format(report, "%s, %s", names, filter->kind->name);
    report_begin_step(report, "response");
    if (names[0])
        report_say(report, "passes through %s", names + strlen(", "));
}

static enum exit_status explain_in(struct offline_proxy *proxy, const struct invocation *invocation,
                                   struct report *report, const struct typed_url *url)
{
    struct offline_request *request = &report->request;
    enum exit_status status = explain_choose_listener(report, offline_proxy_config(proxy), url,
                                                      flag_value(invocation, "listener"));
    if (status != EXIT_DONE)
        return status;
    report->is_client_assumed = !flag_value(invocation, "from");
    if (report->is_client_assumed)
        read_client(address_is_unix(request->local) ? "unix" : "127.0.0.1", &request->client);
    request->time = clock_wall();

    const struct offline_outcome *outcome = follow_request(proxy, report);
    if (!outcome)
        return fail("out of memory");
    if (outcome->route->pipeline)
        tell_filters(report, outcome->route->pipeline);
    warn(offline_proxy_warning(proxy));
    ARRAY_EACH (field, report->headers) {
        if ((outcome->id.length > 0 && slice_equal(field->value, outcome->id)) ||
            slice_is(field->name, "traceparent") || slice_is(field->name, "CDN-Loop"))
            report_unknown_fact(report,
                                "the ids that the daemon makes up; those shown are examples");
    }

    struct text result = {.failed = report->arena.failed};
    (flag_value(invocation, "json") ? report_as_json : report_as_text)(report, outcome, &result);
    return print_result(&result);
}

static enum exit_status load_and_explain(const struct invocation *invocation, struct report *report,
                                         const struct typed_url *url)
{
    struct text messages = {0};
    struct text unread = {0};
    struct config *config =
        offline_proxy_load(flag_value(invocation, "config"), &messages, &unread);
    fputs(text_string(&messages), stderr);
    if (config && unread.length > 0)
        report_unknown_fact(report, report_format(report,
                                                  "the certificates and error pages, which "
                                                  "are not read since `check` fails here: %s",
                                                  text_string(&unread)));
    text_free(&messages);
    text_free(&unread);
    if (!config)
        return EXIT_FAILED;

    struct stage_observer stages;
    stage_observer_init(&stages, report);
    struct offline_proxy *proxy = offline_proxy_open(
        config, (struct offline_options){.looks_for_files = true, .observer = &stages.base});
    enum exit_status status =
        proxy ? explain_in(proxy, invocation, report, url) : fail("out of memory or descriptors");
    offline_proxy_close(proxy);
    return status;
}

static enum exit_status explain(const struct invocation *invocation)
{
    struct report report = {.lists_all_routes = flag_value(invocation, "all-routes") != NULL,
                            .shows_secrets = flag_value(invocation, "show-secrets") != NULL};
    const char *from = flag_value(invocation, "from");
    if (from && !read_client(from, &report.request.client))
        return usage_error(invocation->command,
                           "--from takes an address, such as 192.0.2.7, or the word unix");
    struct typed_url url;
    enum exit_status status = explain_read_request(invocation, &report, &url);
    if (status == EXIT_DONE)
        status = load_and_explain(invocation, &report, &url);
    report_free(&report);
    return status;
}

const struct command explain_command = {
    .name = "explain",
    .synopsis = "-c FILE [-X METHOD] [-H HEADER]... [--from IP] [--json] [OPTION]... URL",
    .summary = "Print the way that a request would take through a file, sending nothing",
    .flags =
        (const struct flag[]){
            CONFIG_FLAG,
            {"request", 'X', "METHOD", "The method; GET unless -d or -I is given"},
            {"header", 'H', "HEADER", "A header, such as 'X-Beta: 1'; 'Name:' leaves one out"},
            {"from", 0, "IP", "The address that connects; 127.0.0.1 unless given"},
            {"listener", 0, "NAME", "The listener, if the URL does not decide it"},
            {"json", 0, NULL, "Print JSON"},
            {"all-routes", 0, NULL, "List every route that is passed over, however many"},
            {"show-secrets", 0, NULL, "Show the credentials that come from the file"},
            {"data", 'd', "DATA", "A body, or @FILE; only its length matters"},
            {"data-binary", 0, "DATA", "The same as --data"},
            {"data-raw", 0, "DATA", "The same, but @ is not special"},
            {"cookie", 'b', "COOKIES", "Cookies, such as 'a=1; b=2'"},
            {"user-agent", 'A', "TEXT", "The User-Agent header"},
            {"referer", 'e', "URL", "The Referer header"},
            {"user", 'u', "USER:PASSWORD", "Basic authentication"},
            {"head", 'I', NULL, "Use the method HEAD"},
            {"compressed", 0, NULL, "Accept gzip, br and zstd"},
            {0},
        },
    .needs_config = true,
    .takes_operands = true,
    .run = explain,
};
