/* The form of a syslog message: its header, and how a long line is cut. Any thread may call
 * these. */
#pragma once

#include "base/log.h"
#include "base/text.h"
#include "config/syslog_config.h"

#define SYSLOG_CUT_MARK "..."

/* A copy of a syslog section, which can outlive its configuration. */
struct syslog_target {
    struct address address; /* unset until `host`, if there is one, has been resolved */
    char host[256];
    unsigned port;
    unsigned facility;
    char tag[SYSLOG_MAX_TAG_LENGTH + 1];
    enum syslog_format format;
    unsigned max_length;
};

struct syslog_origin {
    const char *hostname;
    int pid;
};

struct syslog_header {
    char string[200];
    size_t length;
};

struct syslog_target syslog_target_of(const struct syslog_config *config);

/* All that goes before the line. It may read the time zone from the disk. */
struct syslog_header syslog_header_for(const struct syslog_target *target,
                                       struct syslog_origin origin, enum log_level level,
                                       nanos wall_time);

/* Returns `line` if it fits in `room`. Otherwise returns as many whole characters as fit together
 * with SYSLOG_CUT_MARK. */
struct slice syslog_cut(struct slice line, size_t room);
