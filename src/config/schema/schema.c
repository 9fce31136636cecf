/* The top-level settings, and those of the admin, access_log, dns and log sections. */
#include "config/schema/schema.h"

#include "config/values/template.h"

/* clang-format off */

#define OWNER struct admin_config
static const struct setting admin_settings[] = {
    SETTING(socket, .type = &socket_path_type,
            .help = "The path of the stats socket"),
    SETTING(mode, .type = &file_mode_type, .default_text = "0600",
            .help = "The file mode of the stats socket"),
    SETTING(http, .type = &bind_type,
            .help = "An address that serves the stats over HTTP, read-only"),
    SETTING(hosts, LIST_OF(host_pattern_type),
            .help = "The host names that admin.http answers to, besides addresses and localhost"),
    SETTING(auth, .type = &reference_type,
            .help = "The entry under 'auth' that guards admin.http, except for /ready"),
};
static SECTION(admin, .noun = "admin section");
#undef OWNER

#define OWNER struct access_log_config
static const struct setting access_log_settings[] = {
    SETTING(path, .type = &log_path_type,
            .help = "The file to append to, or \"-\" for stdout"),
    SETTING(syslog, .section = &syslog_section,
            .help = "A syslog server to send each line to, such as unix:/dev/log"),
    SETTING(format, CHOICE("json", "combined"), .default_text = "json",
            .help = "The form of each line"),
    SETTING(template, .type = &log_template_type, .is_template = true,
            .if_empty = "write the line, such as \"${client.ip} ${response.status}\"",
            .help = "Each line, as text with values of the request; in place of format"),
    SETTING(sample, .type = &fraction_type, .default_text = "1/1",
            .help = "How many of the lines are written, such as 1/100"),
    SETTING(hide, LIST_OF(name_type),
            .help = "Parameters, headers and cookies to mask, besides likely credentials"),
    SETTING(show, LIST_OF(name_type),
            .help = "Headers and cookies of the template that only look like credentials"),
};
SECTION(access_log, .noun = "access log", .shorthand = "path", .is_switch = true);
#undef OWNER

#define OWNER struct dns_config
static const struct setting dns_settings[] = {
    SETTING(servers, LIST_OF(dns_server_type),
            .help = "The DNS servers to ask; by default, the system's"),
    SETTING(min_ttl, DURATION(10 * MILLISECOND), .default_text = "1s",
            .help = "The least time between two lookups of a name"),
    SETTING(max_ttl, DURATION(10 * MILLISECOND), .default_text = "1h",
            .help = "The most time between two lookups of a name"),
    SETTING(hold, DURATION(0), .default_text = "30s",
            .help = "How long a name that no longer exists keeps its addresses"),
};
static SECTION(dns, .noun = "dns section");
#undef OWNER

#define OWNER struct log_config
static const struct setting log_settings[] = {
    SETTING(level, CHOICE("debug", "info", "warning", "error"), .default_text = "info",
            .help = "The lowest level that is logged"),
    SETTING(format, CHOICE("text", "json"), .default_text = "text",
            .help = "The form of each line"),
    SETTING(syslog, .section = &syslog_section,
            .help = "A syslog server to send each line to, such as unix:/dev/log"),
    SETTING_AT(stderr, uses_stderr, .type = &flag_type, .default_text = "true",
            .help = "Whether lines go to stderr as well as to syslog"),
};
static SECTION(log, .noun = "log section");
#undef OWNER

#define OWNER struct config
static const struct setting config_settings[] = {
    SETTING(listeners, .shape = SHAPE_NAMED, .section = &listener_section,
            .help = "Where clients connect"),
    SETTING(pools, .shape = SHAPE_NAMED, .section = &pool_section,
            .help = "The groups of servers that clients are sent to"),
    SETTING(limits, .shape = SHAPE_NAMED, .section = &limit_section,
            .help = "Limits, for listeners, routes and applications to name"),
    SETTING(applications, .shape = SHAPE_NAMED, .section = &application_section,
            .help = "The callers that 'auth: api_key' lets in"),
    SETTING(auth, .shape = SHAPE_NAMED, .section = &auth_section,
            .help = "Ways to sign in, for listeners and routes to name"),
    SETTING(caches, .shape = SHAPE_NAMED, .section = &cache_section,
            .help = "Stores of responses, for routes to name"),
    SETTING(links, .shape = SHAPE_NAMED, .section = &links_section,
            .help = "Tables of short links, for routes to name"),
    SETTING(redis, .section = &redis_section,
            .help = "Where shared limits are counted"),
    SETTING(workers, COUNT(1, MAX_WORKERS), .zero_keyword = "auto", .default_text = "auto",
            .help = "Threads that carry traffic"),
    SETTING(drain_timeout, DURATION(0), OR_OFF, .default_text = "30s",
            .help = "Time that open connections get to finish after TERM"),
    SETTING(drain_delay, DURATION(0), .default_text = "0s",
            .help = "Time after TERM for which /ready fails while clients are still accepted"),
    SETTING(upgrade_timeout, DURATION(0), OR_OFF, .default_text = "off",
            .help = "Time that the old process may serve its open connections after an upgrade"),
    SETTING(user, .type = &user_type,
            .help = "The user to run as once the ports are bound"),
    SETTING(state_file, .type = &state_path_type,
            .help = "Where overrides, DNS answers and long limits are kept over a restart"),
    SETTING(include, LIST_OF(text_type),
            .help = "More files to read, by name or by glob"),
    SETTING(buffers, .section = &buffers_section,
            .help = "The memory and the disk that buffered bodies may take"),
    SETTING(dns, .section = &dns_section,
            .help = "How the names of backends are looked up"),
    SETTING(log, .section = &log_section,
            .help = "The daemon's own log, on stderr or in syslog"),
    SETTING(access_log, .section = &access_log_section,
            .help = "A line for each request or TCP connection"),
    SETTING(tracing, .section = &tracing_section,
            .help = "Exports a span for each request and each try"),
    SETTING(acme, .section = &acme_section,
            .help = "The certificate authority that tls.acme orders from"),
    SETTING(admin, .section = &admin_section,
            .help = "The stats socket"),
};
SECTION(config, .noun = "file", .ignores_x_keys = true);
#undef OWNER
/* clang-format on */
