#include "daemon/log_output.h"

#include <errno.h>

#include "observe/syslog_sender.h"

/* Like the log itself, this belongs to the process. It is NULL until a file first asks for it. */
static struct syslog_sender *sender;

static void add_line(enum log_level level, struct slice line)
{
    syslog_sender_add(sender, level, line);
}

static uint64_t count_dropped(void)
{
    return syslog_sender_dropped(sender);
}

static void stop(void)
{
    syslog_sender_stop(sender);
}

static const struct log_sink syslog_sink = {add_line, count_dropped, stop};

static void set_outputs(const struct syslog_config *syslog, bool uses_stderr)
{
    if (syslog->section.is_present) {
        struct syslog_target target = syslog_target_of(syslog);
        syslog_sender_switch(sender, &target);
    }
    log_set_outputs(uses_stderr, syslog->section.is_present);
}

bool log_output_prepare(const struct log_config *config, bool is_startup, struct text *errors)
{
    if (!config->syslog.section.is_present || sender)
        return true;
    sender = syslog_sender_start("the log");
    if (!sender) {
        text_printf(errors, "cannot start a thread for syslog: %s; raise the limits\n",
                    strerror(errno));
        return false;
    }
    log_attach_sink(&syslog_sink);
    if (is_startup)
        set_outputs(&config->syslog, true);
    return true;
}

void log_output_commit(const struct log_config *config)
{
    log_configure(config->level, config->format == LOG_AS_JSON);
    set_outputs(&config->syslog, config->uses_stderr);
}
