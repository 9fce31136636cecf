#include "config/verify/logs.h"

#include "config/log_template.h"
#include "config/schema/schema.h"
#include "config/verify/verify.h"

static void verify_access_log(struct reader *reader, const struct access_log_config *log)
{
    const struct node *node = log->section.node;
    if (!node || (node->kind != NODE_MAP && node->kind != NODE_EMPTY))
        return;
    if (!is_key_set(&log->section, "path") && !is_key_set(&log->section, "syslog") &&
        !is_misspelt_in(&access_log_section, node, "path") &&
        !is_misspelt_in(&access_log_section, node, "syslog"))
        report_error(reader->problems, node->position,
                     "this access log has no 'path'; add a file to append to, \"-\" for stdout, or "
                     "'syslog'");
}

/* nginx gives a file or a syslog server in the same place. */
static void warn_of_server_as_path(struct reader *reader, const struct section *section)
{
    static const char *const prefixes[] = {"syslog:", "udp:", "unix:", "/dev/log"};
    const struct node *path = section->node && section->node->kind == NODE_TEXT
                                  ? section->node
                                  : node_get(section->node, "path");
    for (size_t i = 0; path && i < LENGTH_OF(prefixes); i++) {
        if (slice_starts_with(slice_of(path->text), prefixes[i]))
            report_warning(reader->problems, path->position,
                           "this is taken as a file's name; for a syslog server write "
                           "'access_log: {syslog: unix:/dev/log}', or udp:HOST:PORT");
    }
}

/* nginx and HAProxy call a template a format. */
static void warn_of_swapped_keys(struct reader *reader, const struct section *section)
{
    const struct node *format = node_get(section->node, "format");
    const struct node *template = node_get(section->node, "template");
    if (format && strpbrk(format->text, "$%"))
        report_warning(reader->problems, format->position,
                       "a form of your own goes in 'template'; rename this key");
    if (template &&
        (strcmp(template->text, "json") == 0 || strcmp(template->text, "combined") == 0))
        report_warning(reader->problems, template->position,
                       "the name of a format goes in 'format'; rename this key");
}

static void compile_template(struct reader *reader, struct access_log_config *log)
{
    if (!is_key_set(&log->section, "template")) {
        refuse_if_set(reader, &log->section, "show", "is only for a template; remove it");
        return;
    }
    refuse_if_set(reader, &log->section, "format", "does not apply with a template; remove it");
    if (!log->template)
        return;
    struct position position = position_of(&log->section, "template");
    struct text problem = {0};
    log->compiled = log_template_compile(log, reader->arena, &problem);
    if (problem.length > 0)
        report_error(reader->problems, position, "this template %s", text_string(&problem));
    else if (!log->compiled)
        reader->arena->failed = true;
    else if (template_is_literal(log->template))
        report_warning(reader->problems, position,
                       "this template has no values, so every line is the same; write them as in "
                       "\"${client.ip} ${response.status}\"");
    text_free(&problem);
}

void verify_logs(struct reader *reader, struct config *config)
{
    verify_access_log(reader, &config->access_log);
    warn_of_server_as_path(reader, &config->access_log.section);
    warn_of_swapped_keys(reader, &config->access_log.section);
    compile_template(reader, &config->access_log);

    const struct node *log = config->log.section.node;
    if (log && log->kind == NODE_TEXT && strpbrk(log->text, "/:. "))
        report_warning(reader->problems, log->position,
                       "HAProxy's log directive is 'access_log: {syslog: ADDRESS}' for requests, "
                       "and 'log: {syslog: ADDRESS}' for the daemon's own messages");
    if (!config->log.uses_stderr && !config->log.syslog.section.is_present)
        report_error(reader->problems, position_of(&config->log.section, "stderr"),
                     "without stderr the log would go nowhere; add 'syslog', or remove 'stderr'");
}
