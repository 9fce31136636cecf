#include "config/verify/logs.h"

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

void verify_logs(struct reader *reader, const struct config *config)
{
    verify_access_log(reader, &config->access_log);
    if (!config->log.uses_stderr && !config->log.syslog.section.is_present)
        report_error(reader->problems, position_of(&config->log.section, "stderr"),
                     "without stderr the log would go nowhere; add 'syslog', or remove 'stderr'");
}
